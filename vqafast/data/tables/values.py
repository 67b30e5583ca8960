"""The values of a record, as users' files spell them."""

import math
import re
import unicodedata
from typing import Any

Row = dict[str, Any]
QuestionId = int | str

MOST_CHARACTERS = 10_000
MOST_RECORD_BYTES = 1 << 20
MOST_FILE_BYTES = 2 << 30
# Without leading zeros, which GQA's ids have and its server expects. pandas may add ".0".
_WHOLE_NUMBER = re.compile(r"(0|[1-9][0-9]{0,17})(?:\.0)?")


class Cells(dict[str, Any]):
    """A row of a text table, where a list of answers has to be spelled within one cell."""


class RowError(Exception):
    """What is wrong with one record; `read_rows` adds where it is."""


def as_text(value: object, field: str) -> str:
    """Text, or a number or truth value that a spreadsheet made of text."""
    if isinstance(value, str):
        if len(value) > MOST_CHARACTERS:
            raise RowError(f'"{field}" is longer than {MOST_CHARACTERS:,} characters')
        return value if value.isascii() else unicodedata.normalize("NFC", value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and abs(value) < 1e100 and math.isfinite(value):
        return str(int(value) if value == int(value) else value)
    found = "missing" if value is None else f"a {type(value).__name__}, not text or a number"
    raise RowError(f'"{field}" is {found}')


def as_id(value: object) -> QuestionId:
    """A number wherever the value spells one, so that 7 and "7" agree."""
    if type(value) is int and 0 <= value < 10**18:
        return value
    text = as_text(value, "question_id").strip()
    number = _WHOLE_NUMBER.fullmatch(text.removeprefix("-"))
    return int(text.removesuffix(".0")) if number else text


def first_value(row: Row, columns: list[str]) -> Any:
    """Of the first of these columns that is not blank."""
    for column in columns:
        if (value := row[column]) is not None and value != "":
            return value
    return None
