"""Splits any dataset so that each question type's answers differ between training and testing."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vqafast.data.overlap import wording
from vqafast.data.questions import Example, answered, names_of, read_questions
from vqafast.data.summary import PriorShift, prior_shifts
from vqafast.data.tables.columns import Pairs
from vqafast.data.vocabulary import build_vocabulary, main_answers
from vqafast.errors import VqaError, check_seed
from vqafast.files import PathLike, Paths, existing, new_folder, write_json

# Either side keeps this much of an answer that the other is given most of.
_MINORITY = 0.1
_TEST_SHARES = 0.05, 0.5

Repeats = list[int]
"""The positions of the questions that ask the same about one image. They stay together."""


@dataclass(frozen=True)
class SplitSummary:
    training_questions: int
    test_questions: int
    prior_shifts: list[PriorShift]


def split(
    files: Paths,
    out: PathLike,
    *,
    test_share: float = 0.33,
    seed: int = 0,
    drop_incomplete: bool = False,
    columns: Pairs = (),
    where: Pairs = (),
    answer_separator: str | None = None,
) -> SplitSummary:
    """Writes train.json and test.json, which `prepare` reads, to the new folder `out`."""
    check_seed(seed)
    least, most = _TEST_SHARES
    if not least <= test_share <= most:
        raise VqaError(f"--test-share must lie between {least} and {most}, not {test_share}")
    paths = existing(files)
    with new_folder(Path(out)) as folder:
        given = read_questions(
            paths, columns=columns, where=where, answer_separator=answer_separator
        )
        examples = answered(given, paths, drop_incomplete)
        vocabulary = build_vocabulary(examples)
        type_ids = vocabulary.types_of(examples).tolist()
        generator = random.Random(seed)
        tested = {
            position
            for groups in _groups_by_type(examples, type_ids)
            for repeats in _test_part(groups, test_share, generator)
            for position in repeats
        }
        if not tested:
            raise VqaError(
                f"{names_of(paths)}: too few questions share a type and an answer to be split"
            )
        sides: dict[str, list[Example]] = {"train": [], "test": []}
        for position, (example, type_id) in enumerate(zip(examples, type_ids, strict=True)):
            # Written out, since the training half alone would suggest other types.
            annotation = example.annotation
            annotation.question_type = (
                annotation.question_type or vocabulary.question_types[type_id]
            )
            sides["test" if position in tested else "train"].append(example)
        for name, side in sides.items():
            write_json(folder / f"{name}.json", list(map(_record, side)))
    shifts = prior_shifts(vocabulary, sides["train"], sides["test"])
    return SplitSummary(len(sides["train"]), len(sides["test"]), shifts)


def _groups_by_type(examples: list[Example], type_ids: list[int]) -> list[list[list[Repeats]]]:
    """For each type, its questions grouped by their main answer."""
    key = wording()
    repeats: dict[str, Repeats] = defaultdict(list)
    for position, example in enumerate(examples):
        repeats[key(example.question)].append(position)
    answers = main_answers(examples)
    groups: dict[int, dict[str, list[Repeats]]] = defaultdict(lambda: defaultdict(list))
    for positions in repeats.values():
        groups[type_ids[positions[0]]][answers[positions[0]]].append(positions)
    return [list(by_answer.values()) for by_answer in groups.values()]


def _test_part(
    groups: list[list[Repeats]], share: float, generator: random.Random
) -> Iterator[Repeats]:
    """Every answer gives a little, and the 2nd, 4th, ... commonest are the first to give more."""
    for group in groups:
        generator.shuffle(group)
    ranked = sorted(groups, key=len, reverse=True)
    ordered: Sequence[list[Repeats]] = ranked[1::2] + ranked[2::2] + ranked[:1]
    base = [int(min(_MINORITY, share / 2) * len(group)) for group in ordered]
    wanted = round(share * sum(map(len, groups))) - sum(base)
    for group, count in zip(ordered, base, strict=True):
        # Rounded up, so that training sees every answer that is tested.
        more = min(wanted, len(group) - math.ceil(_MINORITY * len(group)) - count)
        wanted -= more
        yield from group[: count + more]


def _record(example: Example) -> dict[str, object]:
    images, annotation = example.question.images, example.annotation
    record = {
        "question_id": example.question_id,
        "image": images[0],
        "image_id": images[-1] if images[1:] else None,
        "question": example.question.text,
        "answers": annotation.answers,
        "multiple_choice_answer": annotation.main_answer,
        "question_type": annotation.question_type,
        "answer_type": annotation.answer_type,
    }
    return {column: value for column, value in record.items() if value is not None}
