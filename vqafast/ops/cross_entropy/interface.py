"""Signature, documentation and checks of `row_cross_entropy`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker
from vqafast.ops.target import Target, checked_target


class Inputs(NamedTuple):
    logits: Tensor
    target_ids: Tensor | None
    target_scores: Tensor | None


class Settings(NamedTuple):
    """There are none."""


@dataclass(frozen=True)
class CrossEntropyFunctions:
    compute: Callable[[Inputs, Settings], list[Tensor]]

    def row_cross_entropy(self, logits: Tensor, target: Target) -> Tensor:
        """-sum(target * log softmax(logits)) of each row: [B, A] -> [B]."""
        check = Checker()
        inputs = Inputs(check.floats("logits", logits, "BA"), *checked_target(check, target))
        return self.compute(inputs, Settings())[0]
