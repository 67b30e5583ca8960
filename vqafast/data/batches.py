"""What a method is given at each step."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqafast.data.dataset import Split
from vqafast.data.references import LEAST_VOTERS
from vqafast.ops.gru.packing import Plan

Rows = NDArray[np.int64]


class Batch(NamedTuple):
    features: Tensor
    """[N, K, D]: the batch's distinct images, in float16 as they are stored."""
    region_counts: Tensor | None
    """[N], or None where every image has K regions."""
    image_index: Tensor
    tokens: Tensor
    question_type: Tensor
    tree: Plan | None = None
    """The backbone's plan of the tokens. Without it the GRU makes one, if they are on the CPU."""
    fixed_shape: bool = False
    """Whether it was padded to the shapes that a captured step replays."""

    def in_dtype(self, dtype: torch.dtype) -> "Batch":
        return self._replace(features=self.features.to(dtype))


class Labels(NamedTuple):
    """Sparse: `answers`, `votes` and `scores` are [B, n], padded with no votes and score 0."""

    answers: Tensor
    votes: Tensor
    scores: Tensor
    annotators: Tensor

    def dense(self, answers: int) -> Tensor:
        """The scores as [B, answers]."""
        zeros = self.scores.new_zeros(len(self.scores), answers)
        return zeros.scatter_add(1, self.answers, self.scores)


def labels_of(split: Split, rows: Rows) -> Labels:
    votes, annotators = split.votes[rows].astype(np.float32), split.annotators[rows]
    worth = np.where(annotators >= LEAST_VOTERS, np.float32(0.3), np.float32(1))
    scores = np.minimum(worth[:, None] * votes, 1)
    arrays = split.answers[rows].astype(np.int64), votes, scores, annotators.astype(np.int64)
    return Labels(*map(torch.from_numpy, arrays))
