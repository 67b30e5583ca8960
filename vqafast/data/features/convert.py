"""Turns whatever `--features` names into a feature store."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from vqafast.data.dataset import Dataset
from vqafast.data.features import read_features
from vqafast.data.features.store import FeatureStore, write_store


def feature_store(paths: Sequence[Path], scratch: Path) -> FeatureStore:
    """A prepared dataset's store as it is, or else the files converted to a store in `scratch`."""
    if len(paths) == 1 and (paths[0] / "dataset.json").is_file():
        return Dataset(paths[0]).features
    return write_store(scratch / "features", chain.from_iterable(map(read_features, paths)))
