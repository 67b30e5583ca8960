"""The three forms of a loss's target."""

from typing import NamedTuple

import torch
from torch import Tensor

from vqafast.ops.checks import Checker, check_range

Target = Tensor | tuple[Tensor, Tensor]
"""Class ids [B], dense scores [B, A], or (ids, scores), each [B, n], padded with score 0."""


class TargetParts(NamedTuple):
    """Class ids have no scores, and dense scores have no ids."""

    ids: Tensor | None
    scores: Tensor | None

    def dense(self, like: Tensor) -> Tensor:
        """The scores, with the shape and dtype of the logits `like`."""
        if self.ids is None:
            assert self.scores is not None
            return self.scores.to(like.dtype)
        ids, scores = self.sparse(like)
        return torch.zeros_like(like).scatter_add(1, ids, scores)

    def sparse(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """(ids, scores), with every id a column of the logits `like`."""
        if self.ids is None:
            every_id = torch.arange(like.shape[1], device=like.device)
            return every_id.expand(like.shape), self.dense(like)
        if self.scores is None:
            return self.ids, torch.ones_like(self.ids, dtype=like.dtype)
        return self.ids.masked_fill(self.scores == 0, 0), self.scores.to(like.dtype)


def checked_target(check: Checker, target: Target) -> TargetParts:
    if isinstance(target, Tensor):
        if target.dim() == 2:
            return TargetParts(None, check.table("target", target, "BA"))
        return TargetParts(check.ids("target", target, "B", into="A")[:, None], None)
    if not isinstance(target, tuple | list) or len(target) != 2:
        raise TypeError("target must be class ids, dense scores, or a pair (ids, scores)")
    ids = check.integers("target ids", target[0], "Bn")
    scores = check.table("target scores", target[1], "Bn")
    if ids.is_cpu:
        check_range("target ids", ids * (scores != 0), 0, check.sizes["A"] - 1)
    return TargetParts(ids, scores)


def target_slots(ids: Tensor | None) -> int:
    return 0 if ids is None else ids.shape[1]


def soft_cross_entropy(logits: Tensor, scores: Tensor) -> Tensor:
    return -(scores * logits.log_softmax(1)).sum(1).mean()
