"""Reads GloVe's text format: a word and its numbers on each line."""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from vqafast.errors import VqaError, some
from vqafast.files import members

_MOST_LINE_BYTES = 1 << 20


def read_glove(path: Path, words: Sequence[str]) -> NDArray[np.float32]:
    """[words, width], with a row of NaN for each word that the file lacks.

    Of the four widths in glove.6B.zip, this takes the papers' 300.
    """
    files = members(path)
    chosen = [file for file in files if len(files) == 1 or file.label.endswith(".300d.txt")]
    if len(chosen) != 1:
        raise VqaError(
            f"{path} holds {some([file.label for file in files]) or 'nothing'}; give one"
        )
    with chosen[0].opened() as stream:
        found = dict(_vectors(chosen[0].name, stream, {word.encode() for word in words}))
    if not found:
        raise VqaError(f"{path} has none of the dataset's words; is it a GloVe text file in UTF-8?")
    missing = np.full_like(next(iter(found.values())), np.nan)
    return np.stack([found.get(word, missing) for word in words])


def _vectors(
    name: str, stream: IO[bytes], wanted: set[bytes]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    width = 0
    for number, line in enumerate(iter(lambda: stream.readline(_MOST_LINE_BYTES), b""), 1):
        if len(line) == _MOST_LINE_BYTES:
            raise VqaError(f"{name}, line {number}: longer than 1 MB; is it a GloVe text file?")
        word, *rest = line.removeprefix(codecs.BOM_UTF8).split(maxsplit=1) or [b""]
        # A download that broke off leaves its last line short, and without an end.
        if width and word not in wanted and (line.endswith(b"\n") or not word):
            continue
        fields = rest[0].split() if rest else []
        # Blank lines and word2vec's header of two counts come before the first vector.
        if not width and len(fields) < 2:
            continue
        width = width or len(fields)
        # GloVe 840B has a few entries with spaces in them, such as "at name@domain.com".
        if len(fields) > width and not fields[0].lstrip(b"-")[:1].isdigit():
            continue
        try:
            with np.errstate(over="ignore"):
                vector = np.array(fields, np.float32)
        except ValueError as error:
            raise VqaError(f"{name}, line {number}: {str(error)[:100]}") from error
        if len(vector) != width or not np.isfinite(vector).all():
            raise VqaError(
                f"{name}, line {number}: {str(word[:80])[1:]} is not followed by {width} finite "
                "numbers; download the file again"
            )
        if word in wanted:
            yield word.decode(), vector
