"""Tells datasets apart, without reading all of their features."""

import hashlib
import zlib

import msgspec
import numpy as np

from vqafast.data.dataset import Dataset
from vqafast.data.features.store import FeatureStore

_SAMPLED_IMAGES = 32


def fingerprint(data: Dataset) -> str:
    """Of the vocabularies, word vectors, questions, votes, image names and sampled features."""
    store = data.features
    described = data.vocabulary, store.images, feature_checksums(data)
    digest = hashlib.sha256(msgspec.json.encode(described))
    arrays = [array for name in ("train", "test") for array in vars(data.split(name)).values()]
    for array in [*arrays, store.region_counts, data.word_vectors]:
        if array is not None:
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def feature_checksums(data: Dataset) -> dict[str, int]:
    """By name, for a sample of the training images."""
    images = np.unique(data.split("train").image)
    sample = images[:: -(-len(images) // _SAMPLED_IMAGES)]
    return {data.features.images[at]: _checksum(data.features, at) for at in sample.tolist()}


def changed_images(store: FeatureStore, checksums: dict[str, int]) -> list[str]:
    """Those of the sampled images that `store` has with other features."""
    return [
        name
        for at, name in enumerate(store.images)
        if name in checksums and _checksum(store, at) != checksums[name]
    ]


def _checksum(store: FeatureStore, at: int) -> int:
    return zlib.crc32(store.values[store.first_rows[at] :][: store.region_counts[at]].tobytes())
