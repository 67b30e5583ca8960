"""Checks images one at a time, and writes the good ones to a feature store."""

import hashlib
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.data.features.halves import as_halves
from vqafast.data.features.image import MOST_REGIONS, Damaged, Found, ImageFeatures
from vqafast.data.features.names import image_key
from vqafast.data.features.store import BOXES, INDEX, VALUES, FeatureStore, Index
from vqafast.errors import VqaError
from vqafast.files import write_json


class Conversion(NamedTuple):
    store: FeatureStore
    damaged: dict[str, str]
    """By key, what is wrong with each image that has no good copy."""
    repaired: int = 0
    """Images that were damaged in one place and good in another."""


def write_store(folder: Path, images: Iterable[Found]) -> Conversion:
    """An exact repeat of an image is skipped."""
    folder.mkdir()
    index = Index(0, [], [])
    written: dict[str, tuple[int, str]] = {}
    damaged: dict[str, str] = {}
    with (folder / VALUES).open("wb") as values_file, (folder / BOXES).open("wb") as boxes_file:
        for image in images:
            key = image_key(image.name)
            if isinstance(image, Damaged):
                damaged.setdefault(key, image.fault)
                continue
            image = _without_padding(image)
            if isinstance(values := _as_float16(image), str):
                damaged.setdefault(key, f"{image.place}: image {image.name} {values}")
                continue
            _check_alike(image, index)
            checksum = zlib.crc32(values.data)
            if key not in written:
                written[key] = checksum, image.place
                _add(index, key, image)
                values_file.write(values.data)
                boxes = np.full((len(values), 4), np.nan) if image.boxes is None else image.boxes
                boxes_file.write(boxes.astype("<f4").tobytes())
            elif written[key][0] != checksum:
                raise VqaError(
                    f"{image.place}: image {image.name} has other features at {written[key][1]}; "
                    "give the files of one extraction only"
                )
    if not written:
        first = next(iter(damaged.values()), None)
        raise VqaError(
            f"{first}. None of the feature files' {len(damaged):,} images can be used; "
            "download or extract them again"
            if first
            else "the feature files hold no images"
        )
    if not index.has_boxes:
        (folder / BOXES).unlink()
    checksums = np.array([checksum for checksum, _ in written.values()], "<u4")
    index.checksum = hashlib.sha256(checksums.tobytes()).hexdigest()
    write_json(folder / INDEX, index)
    lost = {key: fault for key, fault in damaged.items() if key not in written}
    return Conversion(FeatureStore(folder), lost, len(damaged) - len(lost))


def _without_padding(image: ImageFeatures) -> ImageFeatures:
    """Some converters fill every image up to 100 regions with zeros, in boxes and features."""
    if image.boxes is None or np.count_nonzero(image.boxes[-1:]):
        return image
    (real,) = np.nonzero(image.boxes.any(1) | image.regions.any(1))
    used = slice(real[-1] + 1 if len(real) else None)
    return image._replace(regions=image.regions[used], boxes=image.boxes[used])


def _add(index: Index, key: str, image: ImageFeatures) -> None:
    same_extractor = not index.images or index.extractor == image.extractor
    index.extractor = image.extractor if same_extractor else None
    index.width = image.regions.shape[1]
    index.images.append(key)
    index.region_counts.append(len(image.regions))
    index.image_sizes.append(image.size)
    index.has_boxes |= image.boxes is not None


def _check_alike(image: ImageFeatures, index: Index) -> None:
    width = image.regions.shape[1]
    if index.images and width != index.width:
        fault = f"has features of width {width}, but earlier images have {index.width}"
    elif index.extractor and image.extractor and image.extractor != index.extractor:
        fault = f"was extracted by {image.extractor}, but earlier images by {index.extractor}"
    else:
        return
    raise VqaError(f"{image.place}: image {image.name} {fault}; give one model's features only")


def _as_float16(image: ImageFeatures) -> NDArray[np.float16] | str:
    """The values to store, or what is wrong with them."""
    regions = image.regions
    if not 1 <= len(regions) <= MOST_REGIONS:
        return f"has {len(regions):,} regions, and 1 to {MOST_REGIONS} are allowed"
    if (values := as_halves(regions)) is not None:
        return values
    if not np.isfinite(regions).all():
        return "has features that are not finite"
    if regions.any():
        return f"has features of size {abs(regions).max():g}, beyond float16's range (rescale them)"
    return "has all-zero features, as a converter leaves for an image that it missed"
