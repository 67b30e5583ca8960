"""The feature store: every image's regions end to end in float16, and an index of them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from vqafast.data.features.image import MOST_REGIONS, ImageFeatures, image_key
from vqafast.errors import VqaError
from vqafast.files import read_json, reading, write_json

_VALUES, _BOXES, _INDEX = "regions.float16", "boxes.float32", "index.json"


class _Index(msgspec.Struct):
    width: int
    images: list[str]
    region_counts: list[int]
    extractor: str | None = None
    image_sizes: list[tuple[int, int] | None] = []
    has_boxes: bool = False


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        index: _Index = read_json(folder / _INDEX, _Index)
        self.folder, self._index = folder, index
        self.images, self.width = index.images, index.width
        self.extractor = index.extractor
        """The timm model, if `extract` made the features."""
        self.region_counts = np.array(index.region_counts, np.int64)
        self.first_rows = self.region_counts.cumsum() - self.region_counts
        shape = int(self.region_counts.sum()), self.width
        with reading(folder / _VALUES):
            if (folder / _VALUES).stat().st_size != 2 * shape[0] * shape[1]:
                raise VqaError(f"{folder / _VALUES} has the wrong size; prepare the dataset again")
            self.values: NDArray[np.float16] = np.memmap(folder / _VALUES, "<f2", "r", shape=shape)

    def find(self, names: Sequence[str]) -> int | None:
        """The position of the image that goes by one of these names."""
        positions = (self._positions.get(image_key(name)) for name in names)
        return next((position for position in positions if position is not None), None)

    def boxes(self, position: int) -> NDArray[np.float32] | None:
        """[regions, 4]: x1, y1, x2, y2 in pixels, if the feature files had them."""
        if not self._index.has_boxes:
            return None
        count, first = self.region_counts[position], self.first_rows[position]
        boxes = np.fromfile(self.folder / _BOXES, "<f4", 4 * count, offset=16 * first)
        return None if np.isnan(boxes).all() else boxes.reshape(-1, 4)

    def image_size(self, position: int) -> tuple[int, int] | None:
        """Width and height in pixels, if the feature files had them."""
        return self._index.image_sizes[position] if self._index.image_sizes else None

    def rows_within(self, size: int) -> int:
        """The rows of as many whole images, from the first on, as fit in `size` bytes."""
        ends = self.first_rows + self.region_counts
        return int(ends[ends <= size // (2 * self.width)].max(initial=0))

    @cached_property
    def _positions(self) -> dict[str, int]:
        """By key, and by bare file name where only one folder has that name."""
        bare = [image_key(key.rpartition("/")[2]) for key in self.images]
        uses = Counter(bare)
        unique = {name: position for position, name in enumerate(bare) if uses[name] == 1}
        return unique | {key: position for position, key in enumerate(self.images)}


def write_store(folder: Path, images: Iterable[ImageFeatures]) -> FeatureStore:
    """Converts one image at a time. An exact repeat of an image is skipped."""
    folder.mkdir()
    index = _Index(0, [], [])
    written: dict[str, tuple[int, str]] = {}
    with (folder / _VALUES).open("wb") as file:
        for image in images:
            index.width = index.width or image.regions.shape[1]
            values = _checked_float16(image, index.width)
            key, checksum = image_key(image.name), zlib.crc32(values.data)
            if key not in written:
                written[key] = checksum, image.place
                index.images.append(key)
                index.region_counts.append(len(values))
                file.write(values.data)
            elif written[key][0] != checksum:
                raise VqaError(
                    f"{image.place}: image {image.name} has other features at {written[key][1]}"
                )
    if not written:
        raise VqaError("the feature files hold no images")
    write_json(folder / _INDEX, index)
    return FeatureStore(folder)


def _checked_float16(image: ImageFeatures, width: int) -> NDArray[np.float16]:
    regions = image.regions
    if not 1 <= len(regions) <= MOST_REGIONS:
        fault = f"has {len(regions)} regions, and 1 to {MOST_REGIONS} are allowed"
    elif regions.shape[1] != width or width == 0:
        fault = f"has features of width {regions.shape[1]}, but earlier images have {width}"
    elif not np.isfinite(largest := max(regions.max(), -regions.min())):
        fault = "has features that are not finite"
    elif largest > np.finfo(np.float16).max:
        fault = f"has a feature of size {largest:g}, beyond float16's range; rescale them"
    elif largest == 0:
        fault = "has all-zero features, as a converter leaves for an image that it missed"
    else:
        # torch converts with SIMD, some ten times faster than NumPy.
        return torch.from_numpy(regions.astype(np.float32)).half().numpy()
    raise VqaError(f"{image.place}: image {image.name} {fault}")
