"""Reads a split from official question and annotation files, or from flat records."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from vqafast.data.tables import QuestionId, Row, RowError, as_text, parse_rows, question_id_of
from vqafast.errors import VqaError, some

MOST_ANSWERS = 100
MOST_CHARACTERS = 10_000
_IMAGE_FIELDS = ("image_name", "img_name", "image", "image_id", "img_id")


class Question(msgspec.Struct, gc=False):
    text: str
    images: tuple[str, ...]
    """Every name or id that the record gives its one picture."""


class Annotation(msgspec.Struct, gc=False):
    answers: tuple[str, ...]
    main_answer: str | None
    question_type: str | None
    answer_type: str | None
    images: tuple[str, ...]


class Example(msgspec.Struct, gc=False):
    question_id: QuestionId
    question: Question
    annotation: Annotation


Part = TypeVar("Part", Question, Annotation)


def read_examples(paths: Sequence[Path]) -> list[Example]:
    """Every question of these files, joined by id to its annotation."""
    questions, annotations = _read_parts(paths)
    names = ", ".join(map(str, paths))
    if unanswered := [key for key in questions if key not in annotations]:
        raise VqaError(
            f"{names}: {len(unanswered):,} questions have no answers (ids {some(unanswered)}); "
            "give the annotations file with the questions"
        )
    if unasked := [key for key in annotations if key not in questions]:
        raise VqaError(
            f"{names}: {len(unasked):,} annotations have no question (ids {some(unasked)}); "
            "give the questions file with the annotations"
        )
    examples = [Example(key, question, annotations[key]) for key, question in questions.items()]
    if crossed := [example.question_id for example in examples if _images_differ(example)]:
        raise VqaError(
            f"{names}: question and annotation name different images for ids {some(crossed)}; "
            "the files do not belong together"
        )
    return examples


def read_questions(paths: Sequence[Path]) -> list[Example]:
    """Every question of these files. Those without answers have an annotation with none."""
    questions, annotations = _read_parts(paths)
    unanswered = Annotation((), None, None, None, ())
    return [Example(key, one, annotations.get(key, unanswered)) for key, one in questions.items()]


def read_annotations(paths: Sequence[Path]) -> dict[QuestionId, Annotation]:
    annotations = _read_parts(paths)[1]
    if not annotations:
        raise VqaError(f"{', '.join(map(str, paths))}: no record has answers")
    return annotations


def _images_differ(example: Example) -> bool:
    annotated = example.annotation.images
    return bool(annotated) and set(annotated).isdisjoint(example.question.images)


def _read_parts(
    paths: Sequence[Path],
) -> tuple[dict[QuestionId, Question], dict[QuestionId, Annotation]]:
    questions: dict[QuestionId, Question] = {}
    annotations: dict[QuestionId, Annotation] = {}

    def add(row: Row) -> None:
        asks, answers = "question" in row, "answers" in row or "answer" in row
        if not asks and not answers:
            raise RowError(f'it has neither "question" nor "answer", only {some(list(row), 8)}')
        key = question_id_of(row)
        if key is None and not (asks and answers):
            raise RowError(f'it has no "question_id" and no "{"answer" if asks else "question"}"')
        key = len(questions) if key is None else key
        images = tuple(_text(row[field], field).strip() for field in _IMAGE_FIELDS if field in row)
        if asks:
            _add_once(questions, key, _question(row, images))
        if answers:
            _add_once(annotations, key, _annotation(row, images))

    for path in paths:
        if not sum(1 for _ in parse_rows(path, add)):
            raise VqaError(f"{path} holds no records")
    return questions, annotations


def _add_once(parts: dict[QuestionId, Part], key: QuestionId, part: Part) -> None:
    if parts.setdefault(key, part) is not part:
        raise RowError(f"question id {key} is used twice")


def _question(row: Row, images: tuple[str, ...]) -> Question:
    text = _text(row["question"], "question")
    if not text.strip():
        raise RowError('"question" is empty')
    if not any(images):
        raise RowError(f"it names no image under any of {', '.join(_IMAGE_FIELDS)}")
    return Question(text, images)


def _annotation(row: Row, images: tuple[str, ...]) -> Annotation:
    given = row.get("answers", row.get("answer"))
    given = given if isinstance(given, list) else [given]
    if not 1 <= len(given) <= MOST_ANSWERS:
        raise RowError(f"it has {len(given)} answers, and 1 to {MOST_ANSWERS} are allowed")
    answers = [_text(one.get("answer") if type(one) is dict else one, "answer") for one in given]
    if not any(map(str.strip, answers)):
        raise RowError('"answer" is empty')
    main, question_type, answer_type = (
        " ".join(_text(row.get(field, ""), field).split()) or None
        for field in ("multiple_choice_answer", "question_type", "answer_type")
    )
    return Annotation(tuple(answers), main, question_type, answer_type, images)


def _text(value: object, field: str) -> str:
    text = value if type(value) is str else as_text(value, field)
    if len(text) > MOST_CHARACTERS:
        raise RowError(f'"{field}" is longer than {MOST_CHARACTERS:,} characters')
    # Millions of answers share a few spellings.
    return sys.intern(text)
