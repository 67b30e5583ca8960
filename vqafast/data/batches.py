"""Batches of a prepared split, on the device that trains on them."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqafast.data.dataset import Split
from vqafast.data.features.store import FeatureStore
from vqafast.data.references import LEAST_VOTERS

Rows = NDArray[np.int64]

# What a GPU keeps free for the model, its optimizer and a step's activations.
_DEVICE_RESERVE_BYTES = 4 << 30
_UPLOAD_ROWS = 1 << 16


class Batch(NamedTuple):
    features: Tensor
    """[N, K, D]: the batch's distinct images."""
    region_counts: Tensor | None
    """[N], or None where every image has K regions."""
    image_index: Tensor
    tokens: Tensor
    """On the CPU, where the GRU looks for shared prefixes."""
    question_type: Tensor


class Labels(NamedTuple):
    """Sparse: `answers`, `votes` and `scores` are [B, n], padded with no votes and score 0."""

    answers: Tensor
    votes: Tensor
    scores: Tensor
    annotators: Tensor


def labels_of(split: Split, rows: Rows) -> Labels:
    votes = torch.from_numpy(split.votes[rows]).float()
    annotators = torch.from_numpy(split.annotators[rows]).long()
    is_poll = annotators[:, None] >= LEAST_VOTERS
    scores = torch.where(is_poll, (0.3 * votes).clamp_max(1), votes.clamp_max(1))
    return Labels(torch.from_numpy(split.answers[rows]).long(), votes, scores, annotators)


class BatchLoader:
    """Keeps the features on a GPU where they fit, and otherwise reads them from the mapped file."""

    def __init__(self, store: FeatureStore, device: torch.device, dtype: torch.dtype) -> None:
        self.store, self.device, self.dtype = store, device, dtype
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self.values = torch.from_numpy(store.values)
        if (
            device.type == "cuda"
            and store.values.nbytes + _DEVICE_RESERVE_BYTES < torch.cuda.mem_get_info(device)[0]
        ):
            resident = torch.empty_like(self.values, device=device)
            for part, source in zip(
                resident.split(_UPLOAD_ROWS), self.values.split(_UPLOAD_ROWS), strict=True
            ):
                part.copy_(source)
            self.values = resident

    def batch(self, split: Split, rows: Rows) -> Batch:
        images, image_index = np.unique(split.image[rows], return_inverse=True)
        counts = self.store.region_counts[images]
        # Padding repeats an image's last region, which keeps it finite.
        regions = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        store_rows = torch.from_numpy(self.store.first_rows[images, None] + regions)
        features = self.values.index_select(
            0, store_rows.flatten().to(self.values.device, non_blocking=True)
        )
        return Batch(
            features.to(self.device).to(self.dtype).unflatten(0, store_rows.shape),
            None if counts.min() == counts.max() else self._ids(counts),
            self._ids(image_index),
            torch.from_numpy(split.tokens[rows]).long(),
            self._ids(split.question_type[rows]),
        )

    def labels(self, split: Split, rows: Rows) -> Labels:
        return Labels(*(part.to(self.device, non_blocking=True) for part in labels_of(split, rows)))

    def _ids(self, array: NDArray[np.integer]) -> Tensor:
        return torch.from_numpy(array).long().to(self.device, non_blocking=True)
