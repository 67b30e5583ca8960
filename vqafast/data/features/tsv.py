"""Reads bottom-up attention's TSV: id, width, height, region count, boxes and features."""

import binascii
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pybase64

from vqafast.data.features.image import ImageFeatures
from vqafast.errors import VqaError
from vqafast.files import reading, streams

MOST_LINE_BYTES = 16 << 20
_COLUMNS = 6
_BOX_FLOATS = 4


def read_tsv(path: Path) -> Iterator[ImageFeatures]:
    for name, stream in streams(path):
        lines = io.BufferedReader(stream, 1 << 20)  # type: ignore[type-var]
        with reading(name):
            for number, line in enumerate(iter(lambda: lines.readline(MOST_LINE_BYTES), b""), 1):  # noqa: B023
                place = f"{name}, line {number}"
                if len(line) == MOST_LINE_BYTES:
                    raise VqaError(f"{place}: longer than {MOST_LINE_BYTES >> 20} MB")
                if not line.isspace() and not line[:16].lower().startswith(b"image_id"):
                    yield _parse_line(line, place)


def _parse_line(line: bytes, place: str) -> ImageFeatures:
    fields = line.rstrip().split(b"\t")
    if len(fields) != _COLUMNS:
        raise VqaError(
            f"{place}: {len(fields)} tab-separated columns instead of {_COLUMNS}; "
            "--features takes bottom-up TSV or the HDF5 of `vqafast extract`"
        )
    name, _, _, count_field, boxes_field, features_field = fields
    try:
        count = int(count_field)
        boxes = pybase64.b64decode(boxes_field, validate=True)
        features = pybase64.b64decode(features_field, validate=True)
    except (ValueError, binascii.Error) as error:
        raise VqaError(f"{place}: the row is truncated or corrupt ({error})") from error
    region_bytes = 4 * count
    if count < 1 or len(boxes) != _BOX_FLOATS * region_bytes or len(features) % region_bytes:
        raise VqaError(f"{place}: the row is truncated, or does not hold {count} regions")
    return ImageFeatures(
        name.decode("utf-8-sig"), np.frombuffer(features, "<f4").reshape(count, -1), place
    )
