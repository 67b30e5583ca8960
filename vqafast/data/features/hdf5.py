"""The HDF5 of `vqafast extract`: `image_features` [N, K, D] and `image_ids` [N]."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from vqafast.data.features.image import ImageFeatures
from vqafast.errors import VqaError
from vqafast.files import reading

FEATURES, IDS = "image_features", "image_ids"


def write_hdf5(
    path: Path, names: Sequence[str], batches: Iterable[NDArray[np.floating]], extractor: str
) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["extractor"] = extractor
        file.create_dataset(IDS, data=list(names), dtype=h5py.string_dtype())
        written = 0
        for batch in batches:
            features = file.require_dataset(FEATURES, (len(names), *batch.shape[1:]), batch.dtype)
            features[written : written + len(batch)] = batch
            written += len(batch)


def read_hdf5(path: Path) -> Iterator[ImageFeatures]:
    with reading(path), h5py.File(path, "r") as file:
        features, ids = file.get(FEATURES), file.get(IDS)
        if not isinstance(features, h5py.Dataset) or not isinstance(ids, h5py.Dataset):
            raise VqaError(
                f'{path} needs the datasets "{FEATURES}" and "{IDS}", as `vqafast extract` writes '
                f"them, but has {', '.join(file) or 'none'}"
            )
        if features.ndim != 3 or features.dtype.kind != "f" or ids.shape != features.shape[:1]:
            raise VqaError(
                f'{path}: "{FEATURES}" must be floats of shape [images, regions, width] with one '
                f"id an image, not {features.dtype} {features.shape} with ids {ids.shape}"
            )
        for row, name in enumerate(ids[:]):
            text = name.decode() if isinstance(name, bytes) else str(name)
            yield ImageFeatures(text, features[row], f"{path}, row {row}")
