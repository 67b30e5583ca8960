"""Reads a split from official question and annotation files, or from flat records."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vqafast.data.features.names import Names, may_be_one_image
from vqafast.data.tables.answers import AnswerReader
from vqafast.data.tables.columns import Columns, Filter, Layout, Pairs
from vqafast.data.tables.official import official_records
from vqafast.data.tables.rows import read_rows
from vqafast.data.tables.values import QuestionId, Row, RowError, as_id, as_text, first_value
from vqafast.errors import VqaError, some


class Question(msgspec.Struct, gc=False):
    text: str
    images: Names
    has_own_id: bool = True
    """If not, its id is its place in the split."""


class Annotation(msgspec.Struct, gc=False):
    answers: tuple[str, ...]
    """Empty for a question that came without answers."""
    main_answer: str | None
    question_type: str | None
    answer_type: str | None
    images: Names


class Example(msgspec.Struct, gc=False):
    question_id: QuestionId
    question: Question
    annotation: Annotation


Part = TypeVar("Part", Question, Annotation)
_UNANSWERED = Annotation((), None, None, None, ())


def read_questions(
    paths: Sequence[Path],
    *,
    columns: Pairs | Columns = (),
    where: Pairs = (),
    answer_separator: str | None = None,
) -> list[Example]:
    """Every question of these files, joined by id to its annotation if it has one."""
    parts = _Parts(paths, columns, where, answer_separator)
    questions, annotations = parts.questions, parts.annotations
    if unasked := [key for key in annotations if key not in questions]:
        raise VqaError(
            f"{names_of(paths)}: {len(unasked):,} annotations have no question "
            f"(ids {some(unasked)}); give the questions file with the annotations, or name the "
            "column with --columns question=NAME"
        )
    examples = [
        Example(key, question, annotations.get(key) or parts.unanswered.get(key, _UNANSWERED))
        for key, question in questions.items()
    ]
    if crossed := [example.question_id for example in examples if _images_differ(example)]:
        raise VqaError(
            f"{names_of(paths)}: {len(crossed):,} questions and their annotations name different "
            f"images for ids {some(crossed)}; give files of the same release and split"
        )
    return examples


def read_examples(paths: Sequence[Path], **options: Any) -> list[Example]:
    """As `read_questions`, where every question must have answers."""
    return answered(read_questions(paths, **options), paths)


def answered(examples: list[Example], paths: Sequence[Path], drop: bool = False) -> list[Example]:
    """Refuses the questions without answers or, with `drop`, leaves them out."""
    kept = [example for example in examples if example.annotation.answers]
    if not kept or (len(kept) < len(examples) and not drop):
        lacking = [example for example in examples if not example.annotation.answers]
        remedy = (
            "add their answers, or leave them out with --drop-incomplete"
            if kept
            else "give the annotations file too, or name the column with --columns answer=NAME"
        )
        raise VqaError(
            f"{names_of(paths)}: {len(lacking):,} questions have no answers "
            f"(ids {some([example.question_id for example in lacking])}), such as "
            f"{lacking[0].question.text[:60]!r}; {remedy}"
        )
    return kept


def read_annotations(
    paths: Sequence[Path],
    *,
    columns: Pairs = (),
    where: Pairs = (),
    answer_separator: str | None = None,
) -> dict[QuestionId, Annotation]:
    """Those of every question in these files; one that came without answers has none."""
    parts = _Parts(paths, columns, where, answer_separator, needs_images=False)
    if not parts.annotations:
        raise VqaError(
            f"{names_of(paths)}: no record has answers; give the annotations file, or name the "
            "column with --columns answer=NAME"
        )
    return dict.fromkeys(parts.questions, _UNANSWERED) | parts.unanswered | parts.annotations


def names_of(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths))


def _images_differ(example: Example) -> bool:
    annotated, asked = example.annotation.images, example.question.images
    return bool(annotated) and not may_be_one_image(annotated, asked)


class _Parts:
    """The questions and the annotations of some files. A flat record is one of each."""

    def __init__(
        self,
        paths: Sequence[Path],
        columns: Pairs | Columns,
        where: Pairs,
        separator: str | None,
        needs_images: bool = True,
    ) -> None:
        self._needs_images = needs_images
        self.questions: dict[QuestionId, Question] = {}
        self.annotations: dict[QuestionId, Annotation] = {}
        self.unanswered: dict[QuestionId, Annotation] = {}
        """The types of questions that have no answers."""
        self._columns = columns if isinstance(columns, Columns) else Columns(columns)
        self._filter, self._answers = Filter(where), AnswerReader(separator)
        self._filled_ids: dict[str, bool] = {}
        self._passed_questions: set[QuestionId] = set()
        self._passed_annotations: set[QuestionId] = set()
        is_plain = self._columns.are_usual and not self._filter.wanted
        for path in paths:
            read_rows(path, self._columns, self._add, self._add_official if is_plain else None)
        self._filter.check_all_seen(names_of(paths))
        if self._columns is not columns:
            self._columns.check_all_seen()
        # Where the filter left out half a record, the other half goes too.
        for key in self._passed_questions - self.questions.keys():
            self.annotations.pop(key, None)
        for key in self._passed_annotations - self.annotations.keys():
            self.questions.pop(key, None)
        if not self.questions and not self.annotations:
            raise VqaError(f"{names_of(paths)}: no record meets every condition of --where")

    def _add(self, row: Row) -> None:
        layout = self._columns.layout(tuple(row))
        given_id = first_value(row, layout.id)
        key = len(self.questions) if given_id is None else as_id(given_id)
        if self._filter.wanted and not self._passes(row, layout, key):
            return
        if layout.id:
            self._check_id_column(layout.id[0], given_id is not None)
        answers = self._answers(row, layout)
        text = first_value(row, layout.question)
        if text is None:
            _check_annotation_alone(row, layout, given_id is not None, bool(answers))
        images = _images(row, layout)
        if text is not None:
            question = Question(_question_text(text), images, given_id is not None)
            if not images and self._needs_images:
                raise RowError(
                    f"it names no image under any of {some(list(row), 8)}; fill it in, or name "
                    "the column with --columns image=NAME"
                )
            _add_once(self.questions, key, question)
        if answers or text is None or layout.question_type or layout.answer_type:
            annotation = Annotation(
                answers,
                _name(row, layout.main_answer),
                _name(row, layout.question_type),
                _name(row, layout.answer_type),
                images,
            )
            if answers:
                _add_once(self.annotations, key, annotation)
            else:
                self.unanswered[key] = annotation

    def _add_official(self, content: bytes) -> bool:
        """As `_add` of every record, if each is a faultless question or annotation of VQA's."""
        records = official_records(content)
        names = cache(lambda image: (str(image),))
        tidied = cache(lambda name: _tidied(name, "type"))
        try:
            questions: dict[QuestionId, Question] = {
                record.question_id: Question(
                    _question_text(record.question), names(record.image_id)
                )
                for record in records
                if record.is_question
            }
            annotations: dict[QuestionId, Annotation] = {
                record.question_id: Annotation(
                    answers,
                    tidied(record.multiple_choice_answer),
                    tidied(record.question_type),
                    tidied(record.answer_type),
                    names(record.image_id),
                )
                for record in records
                if not record.question
                and (answers := self._answers.checked([vote.answer for vote in record.answers]))
            }
        except RowError:
            return False
        is_new = self.questions.keys().isdisjoint(questions) and self.annotations.keys().isdisjoint(
            annotations
        )
        if not is_new or not 0 < len(records) == len(questions) + len(annotations):
            return False
        self.questions |= questions
        self.annotations |= annotations
        return True

    def _check_id_column(self, column: str, is_filled: bool) -> None:
        """A number made up for one blank cell could pair it with another question's result."""
        if self._filled_ids.setdefault(column, is_filled) != is_filled:
            raise RowError(
                f'"{column}" is empty {"in the first record" if is_filled else "here"} and not in '
                "all; fill it in, or have the questions numbered with --columns id="
            )

    def _passes(self, row: Row, layout: Layout, key: QuestionId) -> bool:
        is_half = not (layout.question and (layout.answer or layout.answers))
        keeps = self._filter.keeps(row, may_lack=is_half)
        if is_half and not keeps:
            (self._passed_questions if layout.question else self._passed_annotations).add(key)
        return keeps


def _check_annotation_alone(row: Row, layout: Layout, has_id: bool, has_answers: bool) -> None:
    if layout.question and not (has_id and has_answers and row[layout.question[0]] is None):
        raise RowError('"question" is empty; fill it in or delete the record')
    if not has_id or not (has_answers or layout.answer or layout.answers):
        raise RowError(
            f'it has no "question", nor "question_id" with "answer", only {some(list(row), 8)}; '
            "name its columns, as in --columns question=NAME"
        )


def _add_once(parts: dict[QuestionId, Part], key: QuestionId, part: Part) -> None:
    if parts.setdefault(key, part) is not part:
        raise RowError(
            f"question id {some([key])} is used twice; give each question one record, or have "
            "them numbered with --columns id="
        )


def _question_text(value: object) -> str:
    text = as_text(value, "question")
    if text.isspace():
        raise RowError('"question" is empty; fill it in or delete the record')
    return text


def _images(row: Row, layout: Layout) -> Names:
    names = []
    for column in layout.image:
        value = row[column]
        if type(value) is dict:  # As Hugging Face's datasets export it.
            value = value.get("path")
        elif type(value) is list and len(value) == 1:
            (value,) = value
        if type(value) is int:
            names.append(str(value))
        elif value is not None and (name := as_text(value, column).strip()):
            names.append(name)
    return tuple(names)


def _name(row: Row, columns: list[str]) -> str | None:
    if (value := first_value(row, columns)) is None:
        return None
    return _tidied(value, columns[0])


def _tidied(name: object, column: str) -> str | None:
    return " ".join(as_text(name, column).split()) or None
