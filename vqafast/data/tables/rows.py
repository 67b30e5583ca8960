"""Goes through the records of a file, and says where the faulty ones are."""

import codecs
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from vqafast.data.pickles import is_pickle, unpickle
from vqafast.data.tables.columns import Columns
from vqafast.data.tables.json_rows import is_json_lines, json_lines, json_records, unnested
from vqafast.data.tables.text_rows import text_records
from vqafast.data.tables.values import MOST_FILE_BYTES, Row, RowError
from vqafast.errors import VqaError, some
from vqafast.files import Member, members, reading

_MOST_FAULTS = 1000
_NOTES = "readme", "license", "licence"
_COPIES = ("multiplechoice", "openended"), ("test-dev", "test")
_TO_EXPORT = ".arrow", ".numbers", ".ods", ".parquet", ".xls", ".xlsx", ".xml"
_JSON = re.compile(rb"\s*[\[{]")


def read_rows(
    path: Path,
    columns: Columns,
    take: Callable[[Row], None],
    take_whole: Callable[[bytes], bool] | None = None,
) -> None:
    """Gives `take` each record that is not blank. It raises RowError for a faulty one.

    A file is first offered to `take_whole`, which says whether it took it.
    """
    if path.is_dir():
        raise VqaError(f"{path} is a folder; name the files in it")
    files = _tables_among(members(path))
    if not files:
        raise VqaError(f"{path} holds no records")
    for file in files:
        with reading(file.name):
            content = content_of(file)
            if not (take_whole and take_whole(content)):
                _take_all(file.name, *_records(file, content, columns), take)


def _tables_among(files: list[Member]) -> list[Member]:
    """VQA's zips hold some questions twice: with choices in v1, and as test-dev."""
    names = {file.label.lower(): file for file in files}
    return [
        file
        for name, file in names.items()
        if not Path(name).name.startswith(_NOTES)
        and not any(part in name and name.replace(part, whole) in names for part, whole in _COPIES)
    ] or files


def content_of(file: Member) -> bytes:
    if file.label.lower().endswith(_TO_EXPORT):
        raise VqaError(f"{file.name}: this format is not read; save it as CSV (UTF-8) or JSON")
    return file.read(MOST_FILE_BYTES).removeprefix(codecs.BOM_UTF8)


def is_json(content: bytes) -> bool:
    return _JSON.match(content) is not None


def _records(
    file: Member, content: bytes, columns: Columns
) -> tuple[str, Iterable[tuple[int, Any]]]:
    """What the file's places are called, and its records by place."""
    if not content or content.isspace():
        return "line", []
    if is_pickle(file.label, content):
        if not isinstance(records := unpickle(content, file.name), list):
            raise VqaError(f"{file.name} holds a {type(records).__name__}, not a list of records")
        return "record", enumerate(map(_as_in_json, records), 1)
    if not is_json(content):
        return "line", text_records(file.name, content, columns)
    if is_json_lines(content):
        return "line", json_lines(file.name, content)
    records = json_records(file.name, content, columns)
    return "record", ((at, _numbered(one)) for at, one in records) if columns.positions else records


def _numbered(record: object) -> object:
    """easy-VQA's records are lists, whose places are columns."""
    return {str(at): one for at, one in enumerate(record, 1)} if type(record) is list else record


def _as_in_json(record: object) -> object:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return list(value) if type(value) is tuple else value

    if not isinstance(record, dict):
        return record
    return {str(column): plain(value) for column, value in record.items()}


def _take_all(
    name: str, unit: str, records: Iterable[tuple[int, Any]], take: Callable[[Row], None]
) -> None:
    faults: list[tuple[int, RowError]] = []
    is_empty = True
    for number, record in records:
        try:
            if not isinstance(record, dict) and record is not None:
                hint = "; number its columns, as in --columns question=1" * (type(record) is list)
                raise RowError(f"it is of type {type(record).__name__}, not an object{hint}")
            for row in unnested(record or {}):
                if any(row.values()) or any(one not in (None, "") for one in row.values()):
                    is_empty = False
                    take(row)
        except RowError as error:
            faults.append((number, error))
            if len(faults) == _MOST_FAULTS:
                break
    if faults:
        count = f"{'At least ' * (len(faults) == _MOST_FAULTS)}{len(faults):,}"
        places = some([number for number, _ in faults])
        others = f". {count} records are faulty ({unit}s {places})" if faults[1:] else ""
        raise VqaError(f"{name}, {unit} {faults[0][0]}: {faults[0][1]}{others}")
    if is_empty:
        raise VqaError(f"{name} holds no records")
