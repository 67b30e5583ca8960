"""Reads GloVe's text format: a word and its numbers on each line."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqafast.errors import VqaError
from vqafast.files import reading, streams


def read_glove(path: Path, words: Sequence[str]) -> NDArray[np.float32]:
    """[words, width], with a row of NaN for each word that the file lacks."""
    found: dict[str, NDArray[np.float32]] = {}
    for position, (name, stream) in enumerate(streams(path)):
        if position:
            raise VqaError(f"{path} holds several files; unpack one, such as glove.6B.300d.txt")
        with reading(name):
            found = dict(_vectors(name, io.TextIOWrapper(stream, "utf-8-sig"), set(words)))
    if not found:
        raise VqaError(f"{path} has none of the dataset's words; is it a GloVe text file?")
    missing = np.full_like(next(iter(found.values())), np.nan)
    return np.stack([found.get(word, missing) for word in words])


def _vectors(
    name: str, lines: Iterable[str], wanted: set[str]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    width = 0
    for number, line in enumerate(lines, 1):
        word, *rest = line.split(maxsplit=1) or [""]
        if width and word not in wanted:
            continue
        fields = rest[0].split() if rest else []
        # Blank lines and word2vec's header of two counts come before the first vector.
        if not width and len(fields) < 2:
            continue
        width = width or len(fields)
        # GloVe 840B has a few entries with spaces in them, such as "at name@domain.com".
        if len(fields) > width and not fields[0].lstrip("-")[:1].isdigit():
            continue
        try:
            vector = np.array(fields, np.float32)
        except ValueError as error:
            raise VqaError(f"{name}, line {number}: {error}") from error
        if len(vector) != width or not np.isfinite(vector).all():
            raise VqaError(
                f"{name}, line {number}: {word!r} is not followed by {width} finite numbers"
            )
        if word in wanted:
            yield word, vector
