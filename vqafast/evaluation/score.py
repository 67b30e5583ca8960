"""Scores a results file against annotations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqafast.data.questions import read_annotations
from vqafast.data.references import collect_references
from vqafast.data.tables import QuestionId, Row, RowError, as_text, parse_rows, question_id_of
from vqafast.errors import VqaError, some
from vqafast.evaluation.metric import accuracy
from vqafast.files import PathLike


def score(
    annotations: PathLike,
    results: PathLike,
    *,
    evaluator: str | int = "2021",
    per_question: bool = False,
) -> dict[str, Any]:
    """The official accuracy of `results`, which must answer each annotated question once."""
    predictions = _read_results(Path(results))
    references = collect_references(read_annotations([Path(annotations)]))
    _check_coverage(results, predictions, references.question_ids)
    answers = [predictions[key] for key in references.question_ids]
    return accuracy(references, answers, evaluator, per_question=per_question)


def _read_results(path: Path) -> dict[QuestionId, str]:
    predictions: dict[QuestionId, str] = {}
    repeated = []
    for key, answer in parse_rows(path, _parse_result):
        if key in predictions:
            repeated.append(key)
        predictions[key] = answer
    if repeated:
        raise VqaError(f"{path}: {len(repeated):,} question ids are repeated: {some(repeated)}")
    return predictions


def _parse_result(row: Row) -> tuple[QuestionId, str]:
    key = question_id_of(row)
    if key is None:
        raise RowError('"question_id" is missing')
    return key, as_text(row.get("answer"), "answer")


def _check_coverage(
    path: PathLike, predictions: dict[QuestionId, str], asked: Sequence[QuestionId]
) -> None:
    faults = []
    if missing := [key for key in asked if key not in predictions]:
        faults.append(f"{len(missing):,} annotated questions are missing (ids {some(missing)})")
    known = set(asked)
    if extra := [key for key in predictions if key not in known]:
        faults.append(f"{len(extra):,} answers are to unknown questions (ids {some(extra)})")
    if faults:
        raise VqaError(f"{path}: {' and '.join(faults)}")
