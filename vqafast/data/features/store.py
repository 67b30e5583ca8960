"""The feature store: every image's regions end to end in float16, and an index of them."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from vqafast.data.features.image import Size
from vqafast.data.features.names import ImageNames, Names
from vqafast.errors import VqaError
from vqafast.files import read_json, reading

VALUES, BOXES, INDEX = "regions.float16", "boxes.float32", "index.json"
_SAMPLED_ROWS = 32


class Index(msgspec.Struct):
    width: int
    images: list[str]
    region_counts: list[int]
    # Format version 1 has none of these.
    extractor: str | None = None
    image_sizes: list[Size | None] = []
    has_boxes: bool = False
    checksum: str = ""
    """Of every value, as they were written."""


def is_store(folder: Path) -> bool:
    return (folder / INDEX).is_file() and (folder / VALUES).is_file()


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        index: Index = read_json(folder / INDEX, Index)
        self.folder, self._index = folder, index
        self.images, self.width = index.images, index.width
        self.extractor = index.extractor
        """The timm model, if `extract` made the features."""
        self.region_counts = np.array(index.region_counts, np.int64)
        self.first_rows = self.region_counts.cumsum() - self.region_counts
        shape = int(self.region_counts.sum()), self.width
        self.values: NDArray[np.float16] = _mapped(folder / VALUES, "<f2", shape)
        self._boxes = _mapped(folder / BOXES, "<f4", (shape[0], 4)) if index.has_boxes else None

    def find(self, names: Sequence[str]) -> int | None:
        """The position of the image that goes by one of these names."""
        return self._names.find(names)

    def positions(self, images: Iterable[Names]) -> NDArray[np.int32]:
        """Of images that the store is known to have."""
        return np.array(list(map(cache(self.find), images)), np.int32)

    def rows_of(self, position: int) -> slice:
        first = self.first_rows[position]
        return slice(first, first + self.region_counts[position])

    def boxes(self, position: int) -> NDArray[np.float32] | None:
        """[regions, 4]: x1, y1, x2, y2 in pixels, if the feature files had them."""
        if self._boxes is None:
            return None
        boxes = np.array(self._boxes[self.rows_of(position)])
        return None if np.isnan(boxes).all() else boxes

    def image_size(self, position: int) -> Size | None:
        """Width and height in pixels, if the feature files had them."""
        return self._index.image_sizes[position] if self._index.image_sizes else None

    def rows_within(self, size: int) -> int:
        """The rows of as many whole images, from the first on, as fit in `size` bytes."""
        ends = self.first_rows + self.region_counts
        return int(ends[ends <= size // (2 * self.width)].max(initial=0))

    @cached_property
    def fingerprint(self) -> str:
        """Tells this store from another, without reading gigabytes."""
        digest = hashlib.sha256(
            msgspec.json.encode([self.images, self._index.region_counts, self._index.checksum])
        )
        sampled = np.linspace(0, len(self.values) - 1, _SAMPLED_ROWS, dtype=int)
        digest.update(self.values[sampled].tobytes())
        return digest.hexdigest()

    @cached_property
    def _names(self) -> ImageNames:
        return ImageNames(self.images)


def _mapped(path: Path, dtype: str, shape: tuple[int, int]) -> np.memmap:
    with reading(path):
        if not path.stat().st_size == np.dtype(dtype).itemsize * shape[0] * shape[1] > 0:
            raise VqaError(f"{path} has the wrong size; prepare the dataset again")
        return np.memmap(path, dtype, "r", shape=shape)
