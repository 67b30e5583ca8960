"""Region features: a reader for each layout, and the store that they are converted to."""

from collections.abc import Iterator
from pathlib import Path

import h5py

from vqafast.data.features.hdf5 import read_hdf5
from vqafast.data.features.image import ImageFeatures
from vqafast.data.features.tsv import read_tsv


def read_features(path: Path) -> Iterator[ImageFeatures]:
    return read_hdf5(path) if h5py.is_hdf5(path) else read_tsv(path)
