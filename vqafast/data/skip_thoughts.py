"""Reads the published uni-skip model (Kiros et al. 2015) without running code from its files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from vqafast.console import console
from vqafast.data.pickles import unpickle_items
from vqafast.errors import VqaError
from vqafast.files import reading

DICTIONARY, TABLE, NETWORK = "dictionary.txt", "utable.npy", "uni_skip.npz"
_UNKNOWN = b"UNK"

Floats = NDArray[np.float32]


class Pretrained(NamedTuple):
    vectors: Floats
    """A row for each word, and a last one for unknown words."""
    weight_ih: Floats
    weight_hh: Floats
    bias: Floats


def read_skip_thoughts(
    folder: Path, words: Sequence[str], embedding_width: int, encoder_width: int
) -> Pretrained:
    """The gates are in `nn.GRU`'s order. Words that the dictionary lacks get UNK's vector."""
    if missing := [name for name in (DICTIONARY, TABLE, NETWORK) if not (folder / name).is_file()]:
        raise VqaError(f"{folder} lacks the skip-thoughts files {', '.join(missing)}")
    layer = _read_network(folder / NETWORK, embedding_width, encoder_width)
    with reading(folder / DICTIONARY):
        lines = (folder / DICTIONARY).read_bytes().removesuffix(b"\n").split(b"\n")
    line_of = {line.strip(): number for number, line in enumerate(lines)}
    if _UNKNOWN not in line_of:
        raise VqaError(f"{folder / DICTIONARY} has no line UNK; is it skip-thoughts' dictionary?")
    unknown = line_of[_UNKNOWN]
    rows = [line_of.get(word.encode(), unknown) for word in words]
    known = len(rows) - rows.count(unknown)
    console.print(f"Reading {folder / TABLE}, which has {known:,} of the {len(words):,} words")
    vectors = _read_table(folder / TABLE, [*rows, unknown], lines, embedding_width)
    return Pretrained(vectors, *layer)


def _read_network(path: Path, inputs: int, width: int) -> list[Floats]:
    """Theano's matrices are [in, out], with the two sigmoid gates apart from the candidate."""
    with _parsing(path), np.load(path, allow_pickle=False) as arrays:

        def checked(name: str, *shape: int) -> Floats:
            if name not in arrays:
                raise VqaError(f"{path} has no array {name}; is it skip-thoughts' {NETWORK}?")
            return _checked(f"{path}: {name}", arrays[name], shape)

        return [
            np.concatenate(
                [
                    checked(f"encoder_{letter}", *rows, 2 * width).T,
                    checked(f"encoder_{letter}x", *rows, width).T,
                ]
            )
            for letter, rows in {"W": [inputs], "U": [width], "b": []}.items()
        ]


def _read_table(path: Path, rows: list[int], lines: list[bytes], width: int) -> Floats:
    """The published table is a pickled list of vectors, some [620] and some [1, 620]."""
    with _parsing(path), path.open("rb") as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if not shape or shape[0] > len(lines) or any(map(bytes.strip, lines[shape[0] :])):
            raise VqaError(
                f"{path} has the shape {list(shape)}, but {DICTIONARY} has {len(lines):,} lines; "
                "download both again"
            )
        if dtype.hasobject:
            picked = unpickle_items(stream, str(path), rows)
        else:
            picked = np.load(path, mmap_mode="r")[rows]
        return np.stack(
            [
                _checked(f"{path}: vector {row}", np.ravel(vector), (width,))
                for row, vector in zip(rows, picked, strict=True)
            ]
        )


def _checked(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> Floats:
    if array.shape != shape:
        raise VqaError(
            f"{name} has the shape {list(array.shape)}, but the recipe's embedding_width and "
            f"encoder_width call for {list(shape)}"
        )
    if array.dtype.kind != "f" or not np.isfinite(array).all():
        raise VqaError(f"{name} does not hold finite numbers; download the file again")
    return array.astype(np.float32)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except (TypeError, ValueError) as error:
            raise VqaError(f"{path} is damaged or not NumPy's; download it again") from error
