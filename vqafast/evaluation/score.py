"""Scores a results file against annotations."""

from collections import Counter
from pathlib import Path
from typing import Any

from vqafast.data.features.names import image_key
from vqafast.data.lists import listed_ids
from vqafast.data.questions import Annotation, names_of, read_annotations
from vqafast.data.references import collect_references
from vqafast.data.tables.columns import USUAL, Columns, Pairs
from vqafast.data.tables.rows import read_rows
from vqafast.data.tables.values import QuestionId, Row, RowError, as_id, as_text, first_value
from vqafast.errors import VqaError, some
from vqafast.evaluation.metric import accuracy
from vqafast.files import PathLike, Paths, existing

_RESULT_COLUMNS = {
    "id": USUAL["id"],
    "image": USUAL["image"],
    "answer": "answer prediction pred predicted predictedanswer predanswer directanswer",
}
_IDS_SHOWN = 10

Annotations = dict[QuestionId, Annotation]


def score(
    annotations: Paths,
    results: PathLike,
    *,
    evaluator: str | int = "2021",
    per_question: bool = False,
    test_ids: PathLike | None = None,
    drop_incomplete: bool = False,
    columns: Pairs = (),
    where: Pairs = (),
    answer_separator: str | None = None,
    results_columns: Pairs = (),
) -> dict[str, Any]:
    """The official accuracy of `results`, which must answer each annotated question once."""
    paths = existing(annotations)
    existing(results)
    asked = read_annotations(paths, columns=columns, where=where, answer_separator=answer_separator)
    if test_ids is not None:
        asked = {key: asked[key] for key in listed_ids(Path(test_ids), asked)}
    unanswered = [key for key, annotation in asked.items() if not annotation.answers]
    if unanswered and not drop_incomplete:
        raise VqaError(
            f"{names_of(paths)}: {len(unanswered):,} questions have no answers (ids "
            f"{some(unanswered)}); add their answers, or leave them out with --drop-incomplete"
        )
    given = _read_results(Path(results), results_columns, asked)
    _check_coverage(results, [key for key, _ in given], asked)
    for key in unanswered:
        del asked[key]
    predictions = dict(given)
    answers = [predictions[key] for key in asked]
    return accuracy(collect_references(asked), answers, evaluator, per_question=per_question)


def _read_results(path: Path, named: Pairs, asked: Annotations) -> list[tuple[QuestionId, str]]:
    columns = Columns(named, _RESULT_COLUMNS, "--results-columns")
    given: list[tuple[QuestionId, str]] = []
    by_image: dict[str, QuestionId] = {}

    def take(row: Row) -> None:
        layout = columns.layout(tuple(row))
        if len(layout.answer) != 1:
            fault = (
                f"{some(layout.answer)} could each be the model's answer"
                if layout.answer
                else f'it has no "answer", only {some(list(row), 8)}'
            )
            raise RowError(f"{fault}; name the column with --results-columns answer=NAME")
        if (value := first_value(row, layout.id)) is not None:
            key = as_id(value)
        elif not layout.id and (image := first_value(row, layout.image)) is not None:
            if not by_image:
                by_image.update(_ids_by_image(asked))
            name = as_text(image, "image")
            key = by_image.get(image_key(name), f"image {name}")
        else:
            raise RowError('"question_id" is missing; or name it with --results-columns id=NAME')
        given.append((key, as_text(row[layout.answer[0]], "answer")))

    read_rows(path, columns, take)
    columns.check_all_seen()
    if all(key in asked for key, _ in given):
        return given
    # A spreadsheet or a JSON number drops the zeros in front of an id.
    respelled = {_unpadded(key): key for key in asked}
    return [(key if key in asked else respelled.get(_unpadded(key), key), a) for key, a in given]


def _ids_by_image(asked: Annotations) -> dict[str, QuestionId]:
    """VizWiz asks one question an image, and its results name the image."""
    ids = {image_key(one.images[0]): key for key, one in asked.items() if one.images}
    if len(ids) < len(asked):
        raise RowError('"question_id" is missing, and the images do not tell the questions apart')
    return ids


def _unpadded(key: QuestionId) -> str:
    return str(key).lstrip("0") if str(key).isdecimal() else str(key)


def _check_coverage(path: PathLike, given: list[QuestionId], asked: Annotations) -> None:
    uses = Counter(given)
    found = {
        "annotated questions are missing": [
            key for key, annotation in asked.items() if annotation.answers and key not in uses
        ],
        "answers are to unknown questions": [key for key in uses if key not in asked],
        "question ids are repeated": [key for key, count in uses.items() if count > 1],
    }
    faults = [
        f"{len(ids):,} {fault} (ids {some(ids, _IDS_SHOWN)})" for fault, ids in found.items() if ids
    ]
    if faults:
        raise VqaError(f"{path}: {' and '.join(faults)}; answer each annotated question once")
