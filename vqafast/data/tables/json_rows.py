"""The records of JSON and JSON Lines, in the shapes that datasets give them."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from vqafast.data.tables.columns import Columns
from vqafast.data.tables.values import MOST_RECORD_BYTES, Row
from vqafast.errors import VqaError, some

_WRAPPERS = "questions", "annotations", "data"
# Visual7W and Visual Genome list an image's questions inside its record.
_NESTS = frozenset(("qa_pairs", "qas", "questions"))
_RECORD_LIST = re.compile(rb"\[\s*(?:\{|\]|null)")
_SECOND_OBJECT = re.compile(rb"\s*(\{[^\n]*)\n\s*\S")
_OFFSET = re.compile(r"\(byte ([0-9]+)\)")


def is_json_lines(content: bytes) -> bool:
    first = _SECOND_OBJECT.match(content, 0, 2 * MOST_RECORD_BYTES)
    try:
        return first is not None and bool(msgspec.json.decode(first[1], type=Raw))
    except msgspec.DecodeError:
        return False


def json_lines(name: str, content: bytes) -> Iterator[tuple[int, Any]]:
    lines = enumerate(io.BytesIO(content), 1)
    return _decoded(f"{name}, line", ((at, line) for at, line in lines if not line.isspace()))


def json_records(name: str, content: bytes, columns: Columns) -> Iterator[tuple[int, Any]]:
    """Each is parsed in its turn: 6.6 million answers at once would take gigabytes."""
    top, place = decode_json(name, content, list[Raw] | dict[str, Raw]), f"{name}, record"
    if isinstance(top, list):
        return _decoded(place, enumerate(top, 1))
    lists = {key: raw for key, raw in top.items() if _RECORD_LIST.match(raw)}
    wrapped = [raw for key, raw in lists.items() if key.lower() in _WRAPPERS]
    is_record = columns.count_known(list(top)[:1000]) >= 2
    if wrapped or (len(lists) == 1 and not is_record):
        parts = (msgspec.json.decode(raw, type=list[Raw]) for raw in wrapped or lists.values())
        return _decoded(place, enumerate((raw for part in parts for raw in part), 1))
    openings = {bytes(memoryview(raw)[:1]) for raw in top.values()}
    if is_record and openings in ({b"{"}, {b"["}):
        return enumerate(_transposed(name, msgspec.json.decode(content)), 1)
    if is_record:
        return _decoded(place, [(1, content)])
    if openings == {b"{"} or (
        openings.isdisjoint((b"{", b"[")) and (b'"' in openings or len(top) > 1)
    ):
        values = zip(top, _decoded(place, enumerate(top.values(), 1)), strict=True)
        return ((at, _keyed(key, value)) for key, (at, value) in values)
    raise VqaError(
        f'{name} is neither a list of records nor an object with "questions" or "annotations"; '
        f"it has {some(list(top), 8) or 'nothing'}"
    )


def decode_json(name: str, content: bytes, kind: Any = Any) -> Any:
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        if offset := _OFFSET.search(str(error)):
            at = int(offset[1])
            line, text = content.count(b"\n", 0, at) + 1, content[max(0, at - 30) : at + 10]
            raise VqaError(f"{name}, line {line}: {error}, in {str(text)[1:]}") from error
        raise VqaError(f"{name}: {error}; download or save it again") from error


def unnested(record: Row) -> list[Row]:
    if type(types := record.get("types")) is dict:
        record |= {f"types.{name}": value for name, value in types.items()}
    if _NESTS.isdisjoint(record):
        return [record]
    for nest in sorted(_NESTS):
        inner = record.get(nest)
        if type(inner) is list and all(type(one) is dict for one in inner):
            outer = {key: value for key, value in record.items() if key not in (nest, "id")}
            return [outer | one for one in inner]
    return [record]


def _decoded(place: str, raws: Iterable[tuple[int, Raw | bytes]]) -> Iterator[tuple[int, Any]]:
    decode = msgspec.json.Decoder().decode
    for number, raw in raws:
        if len(raw) > MOST_RECORD_BYTES:
            raise VqaError(f"{place} {number}: larger than {MOST_RECORD_BYTES >> 20} MB")
        try:
            yield number, decode(raw)
        except msgspec.DecodeError as error:
            raise VqaError(f"{place} {number}: {error}") from error


def _keyed(key: str, value: object) -> Row:
    """GQA files its records under their ids, and some results are bare answers under theirs."""
    return {"id": key} | (value if isinstance(value, dict) else {"answer": value})


def _transposed(name: str, table: dict[str, Any]) -> Iterator[Row]:
    """pandas writes a table column by column."""
    cells = {key: dict(enumerate(one)) if type(one) is list else one for key, one in table.items()}
    rows = next(iter(cells.values())).keys()
    if uneven := [key for key, column in cells.items() if column.keys() != rows]:
        raise VqaError(f"{name}: the columns {some(uneven)} have other rows than the first")
    return ({key: column[row] for key, column in cells.items()} for row in rows)
