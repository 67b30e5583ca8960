"""A record's human answers, from one column or several."""

import ast
import re
import warnings
from collections.abc import Iterable
from typing import Any

from vqafast.data.tables.columns import Layout, plain
from vqafast.data.tables.values import Cells, Row, RowError, as_text, first_value

MOST_ANSWERS = 100
_LIST = re.compile(r"\[\s*(?:['\"{].*|[-0-9.,\s]*)\]", re.DOTALL)
# NumPy prints a list without commas, and Python would join its texts into one.
_WITHOUT_COMMAS = re.compile(r"(?<![\[,:\s])['\"}]\s+['\"{]")


class _Texts(dict[str, str]):
    """Checks each spelling once and keeps one copy of it, as millions of answers share a few."""

    def __missing__(self, value: str) -> str:
        return self.setdefault(value, as_text(value, "answer"))


class AnswerReader:
    def __init__(self, separator: str | None) -> None:
        self._separator, self._texts = separator, _Texts()

    def __call__(self, row: Row, layout: Layout) -> tuple[str, ...]:
        """Empty if the record has no answer."""
        if not layout.may_have_answers:
            return ()
        given = self._given(row, layout)
        if len(given) > MOST_ANSWERS:
            raise RowError(f"it has {len(given):,} answers, and 1 to {MOST_ANSWERS} are allowed")
        return self.checked(map(_answer_in, given))

    def checked(self, texts: Iterable[str]) -> tuple[str, ...]:
        answers = tuple(map(self._texts.__getitem__, texts))
        return answers if any(map(str.strip, answers)) else ()

    def _given(self, row: Row, layout: Layout) -> list[Any]:
        is_cell = type(row) is Cells
        if len(layout.answers) > 1:
            return [row[column] for column in layout.answers if row[column] not in (None, "")]
        if (value := first_value(row, layout.answers)) is not None:
            return self._split(value, layout.answers[0], "|;," * is_cell, may_be_list=True)
        if (value := first_value(row, layout.answer)) is not None:
            if not layout.is_answer_named:
                _refuse_choice_number(value, first_value(row, layout.choices))
            marks = "|" * (is_cell and not layout.is_answer_named)
            return self._split(value, layout.answer[0], marks, may_be_list=is_cell)
        if type(value := first_value(row, layout.label)) is dict:
            if not value or any(score != 1 for score in value.values()):
                raise RowError(
                    '"label" holds scores, from which the accuracy cannot be computed; give the '
                    "dataset's own questions and annotations"
                )
            return list(value)
        return [] if (value := first_value(row, layout.main_answer)) is None else [value]

    def _split(self, value: object, column: str, marks: str, may_be_list: bool) -> list[Any]:
        """The answers in one cell. One of the `marks` in it leaves their number in doubt."""
        if type(value) is list:
            return value
        text = as_text(value, "answer")
        if may_be_list and _LIST.fullmatch(text):
            return _parse_list(text, column)
        if self._separator:
            return [part.strip() for part in text.split(self._separator) if part.strip()]
        if mark := next((mark for mark in marks if mark in text), None):
            raise RowError(
                f"{text[:60]!r} could be one answer or several; say --answer-separator "
                f'"{mark}" for several, or --columns "answer={column}" for one'
            )
        return [text]


def _answer_in(entry: object) -> str:
    if type(entry) is dict:
        named = (value for key, value in entry.items() if plain(key) == "answer")
        entry = entry["answer"] if "answer" in entry else next(named, None)
    return entry if type(entry) is str else as_text(entry, "answer")


def _parse_list(text: str, column: str) -> list[Any]:
    """A list as JSON or pandas writes it into a cell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            values = None if _WITHOUT_COMMAS.search(text) else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        values = None
    if type(values) is not list:
        raise RowError(f'"{column}" is {text[:60]!r}; write a list as ["cat", "dog"]')
    return values


def _refuse_choice_number(answer: object, choices: object) -> None:
    if (
        type(answer) is int
        and type(choices) is list
        and not {answer, str(answer)} & {one for one in choices if isinstance(one, int | str)}
    ):
        raise RowError(f"its answer {answer} numbers one of its choices; give that choice's text")
