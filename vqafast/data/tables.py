"""Rows of a JSON file, whether a bare list or an official file's wrapped one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vqafast.errors import VqaError
from vqafast.files import reading, streams

Parsed = TypeVar("Parsed")
Row = dict[str, Any]
QuestionId = int | str

_LIST_KEYS = ("questions", "annotations", "data")


class RowError(Exception):
    """What is wrong with one row; `parse_rows` adds where it is."""


def parse_rows(path: Path, parse: Callable[[Row], Parsed]) -> Iterator[Parsed]:
    """Parses each row that is not blank. Keys arrive in lower case, and null values are absent."""
    decoder = msgspec.json.Decoder(dict[str, Any] | None)
    for name, stream in streams(path):
        with reading(name):
            raw_rows = _raw_rows(name, stream.read().decode("utf-8-sig"))
        if not raw_rows:
            raise VqaError(f"{name} holds no records")
        for number, raw in enumerate(raw_rows, 1):
            try:
                fields = (decoder.decode(raw) or {}).items()
                row = {key.strip().lower(): value for key, value in fields if value is not None}
                if any(value != "" for value in row.values()):
                    yield parse(row)
            except (RowError, msgspec.DecodeError, RecursionError) as error:
                raise VqaError(f"{name}, record {number}: {error}") from error


def _raw_rows(name: str, text: str) -> list[msgspec.Raw]:
    """The rows still unparsed: 6.6 million answers at once would take gigabytes."""
    top = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(top, list):
        return top
    lists = [raw for key, raw in top.items() if key.lower() in _LIST_KEYS]
    if not lists:
        raise VqaError(
            f'{name} is neither a list of records nor an object with "questions" or "annotations"'
        )
    return [row for raw in lists for row in msgspec.json.decode(raw, type=list[msgspec.Raw])]


def as_text(value: object, field: str) -> str:
    """Text, or a number or truth value that a spreadsheet made of text."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return str(int(value) if value == int(value) else value)
    found = "missing" if value is None else f"a {type(value).__name__}, not text or a number"
    raise RowError(f'"{field}" is {found}')


def question_id_of(row: Row) -> QuestionId | None:
    """The id, as a number wherever it spells one, so that 7 and "7" agree."""
    for field in ("question_id", "qid", "id"):
        value = row.get(field)
        if type(value) is int:
            return value
        if value is not None:
            text = as_text(value, field).strip()
            is_number = text.isascii() and text.isdigit() and len(text) < 19
            return int(text) if is_number else text
    return None
