"""Signature, documentation and checks of `mscd_scores`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker


class Inputs(NamedTuple):
    cosine: Tensor
    euclid_logits: Tensor


@dataclass(frozen=True)
class EnsembleFunctions:
    compute: Callable[[Inputs], Tensor]

    def mscd_scores(self, cosine: Tensor, euclid_logits: Tensor) -> Tensor:
        """MSCD's read-out, [B, A] from two [B, A] tensors, whose argmax is the answer.

        It is 0.5 softmax(c / |c|) + 0.5 softmax(z / (0.2 |z|)).
        """
        check = Checker()
        check.floats("cosine", cosine, "BA")
        check.floats("euclid_logits", euclid_logits, "BA")
        return self.compute(Inputs(cosine, euclid_logits))
