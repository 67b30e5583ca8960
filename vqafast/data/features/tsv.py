"""Reads the TSV of bottom-up attention and of LXMERT: an image a line, with base64 arrays."""

import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
import pybase64

from vqafast.data.features.image import MOST_IMAGE_BYTES, Damaged, Found, ImageFeatures, size_of
from vqafast.errors import VqaError
from vqafast.files import Member

# A row cut at just the wrong place reads as narrower features, so a file's width is taken from
# the widest of its first rows.
_FIRST_ROWS = 8
_BOX_BYTES, _BLOCK_BYTES = 16, 8 << 20
_HEADER = re.compile(rb"(?i:\W*(?:image|img)_?id\t.*\tfeatures)")
_START = re.compile(rb"^(?:[^\t\n]+\t[0-9.]+\t[0-9.]+\t|" + _HEADER.pattern + rb")", re.MULTILINE)


class _Layout(NamedTuple):
    """Columns. The boxes and the features follow the count."""

    width: int
    height: int
    regions: int


# By the number of columns. ViLBERT's seventh holds class probabilities.
_LAYOUTS = {6: _Layout(1, 2, 3), 7: _Layout(1, 2, 3), 10: _Layout(2, 1, 7)}


def looks_like_tsv(head: bytes) -> bool:
    return _START.search(head) is not None


def read_tsv(file: Member) -> Iterator[Found]:
    with file.opened() as stream, closing(_lines(stream)) as lines:
        rows = _rows(file.name, lines)
        first = list(islice(rows, _FIRST_ROWS))
        widths = [row.regions.shape[1] for row in first if isinstance(row, ImageFeatures)]
        if len(first) == _FIRST_ROWS and not widths:
            raise VqaError(f"{first[0].fault}, and the next rows are no better")  # type: ignore[union-attr]
        width = max(widths, default=0)
        for row in chain(first, rows):
            if isinstance(row, ImageFeatures) and row.regions.shape[1] < width:
                fault = f"has features of width {row.regions.shape[1]}, but others have {width}"
                row = Damaged(row.name, f"{row.place}: image {row.name} {fault}: it is truncated")
            yield row


def _rows(name: str, lines: Iterator[bytes]) -> Iterator[Found]:
    for number, line in enumerate(lines, 1):
        place = f"{name}, line {number}"
        if len(line) > MOST_IMAGE_BYTES:
            raise VqaError(f"{place}: longer than {MOST_IMAGE_BYTES >> 20} MB")
        if line and not line.isspace() and not _HEADER.match(line, 0, 256):
            yield _parse_line(line, place)


def _lines(stream: IO[bytes]) -> Generator[bytes, None, None]:
    """The next block is read and unpacked on another core. An overlong line comes cut short."""
    with ThreadPoolExecutor(1, "vqafast-tsv") as reader:
        coming, rest = reader.submit(stream.read, _BLOCK_BYTES), b""
        while len(rest) <= MOST_IMAGE_BYTES and (block := coming.result()):
            coming, start = reader.submit(stream.read, _BLOCK_BYTES), 0
            while (end := block.find(b"\n", start)) >= 0:
                yield rest + block[start:end]
                rest, start = b"", end + 1
            rest += block[start:]
        yield rest


def _parse_line(line: bytes, place: str) -> Found:
    fields = _fields(line)
    name = str(fields[0][:1024], "utf-8", "replace").removeprefix("\ufeff").strip()
    if len(fields) not in _LAYOUTS:
        expected = "bottom-up's 6 or LXMERT's 10"
        return Damaged(name, f"{place}: {len(fields)} tab-separated columns instead of {expected}")
    if not name:
        return Damaged(name, f"{place}: the row has no image id")
    layout = _LAYOUTS[len(fields)]
    try:
        width, height, count = [int(float(fields[column])) for column in layout]
        boxes, features = map(_decoded, fields[layout.regions + 1 : layout.regions + 3])
    except (ValueError, OverflowError) as error:
        return Damaged(name, f"{place}: the row is truncated or corrupt ({str(error)[:80]})")
    if count < 1 or len(boxes) != _BOX_BYTES * count or len(features) % (4 * count) or not features:
        return Damaged(name, f"{place}: the row is truncated, or does not hold {count} regions")
    regions, corners = [np.frombuffer(raw, "<f4").reshape(count, -1) for raw in (features, boxes)]
    return ImageFeatures(name, regions, place, corners, size_of(width, height))


def _fields(line: bytes) -> list[memoryview]:
    """As `split`, which would go through the long last field byte by byte, and copy it."""
    line = line.rstrip()
    view, start = memoryview(line), 0
    fields: list[memoryview] = []
    while (end := line.find(b"\t", start)) >= 0 and len(fields) < 100:
        fields.append(view[start:end])
        start = end + 1
    return [*fields, view[start:]]


def _decoded(field: memoryview) -> bytearray:
    # The Python 2 writer, run under Python 3, wraps the text as b'...'.
    text = field[2:-1] if bytes(field[:2]) == b"b'" else field
    return pybase64.b64decode_as_bytearray(text, validate=True)
