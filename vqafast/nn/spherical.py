"""MSCD's three spherical terms, each as a module."""

from typing import Any

import torch
from torch import Tensor

from vqafast.nn.fused_module import FusedModule
from vqafast.ops.target import Target


class MarginModule(FusedModule):
    """Owns the [T, A] tables (see `answer_frequency`) and the schedule of the learned margin."""

    frequency: Tensor
    seen: Tensor
    beta: Tensor

    def __init__(
        self,
        frequency: Tensor,
        seen: Tensor,
        *,
        scale: float = 16.0,
        noise: float = 0.1,
        margin: bool = True,
        final_beta: float = 0.9,
    ) -> None:
        super().__init__()
        self.scale, self.noise, self.margin, self.final_beta = scale, noise, margin, final_beta
        self.register_buffer("frequency", frequency.detach().clone())
        self.register_buffer("seen", seen.detach().to(frequency.dtype, copy=True))
        self.register_buffer("beta", torch.tensor(1.0, device=frequency.device))

    def set_epoch(self, epoch: int, epochs: int) -> None:
        """The margin learned from the Euclidean logits joins for the second half of the epochs."""
        self.beta.fill_(1.0 if 2 * epoch < epochs else self.final_beta)

    def _margins(self, question_type: Tensor, euclid_logits: Tensor | None) -> dict[str, Any]:
        return {
            "frequency": self.frequency,
            "seen": self.seen,
            "question_type": question_type,
            "euclid_logits": euclid_logits,
            "beta": 1.0 if euclid_logits is None else self.beta,
            "scale": self.scale,
            "noise": self.noise if self.training else 0.0,
            "margin": self.margin,
        }


class MarginSoftmaxLoss(MarginModule):
    """The cosine-margin softmax. Like dropout, its noise is on only in training mode."""

    def forward(
        self,
        cosine: Tensor,
        target: Target,
        *,
        question_type: Tensor,
        euclid_logits: Tensor | None = None,
    ) -> Tensor:
        """Arguments as `vqafast.functional.margin_softmax_loss`."""
        return self.ops.margin_softmax_loss(
            cosine, target, **self._margins(question_type, euclid_logits)
        )


class VMFContrastiveLoss(FusedModule):
    """`vqafast.functional.vmf_contrastive_loss` as a module."""

    def __init__(self, temperature: float = 1.0, negatives: str = "own") -> None:
        super().__init__()
        self.temperature, self.negatives = temperature, negatives

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return self.ops.vmf_contrastive_loss(
            anchor, positive, negative, temperature=self.temperature, negatives=self.negatives
        )


class SymmetricKLLoss(FusedModule):
    """`vqafast.functional.symmetric_kl_loss` as a module."""

    def __init__(self, pairs: str = "all") -> None:
        super().__init__()
        self.pairs = pairs

    def forward(self, logits: Tensor, prior_logits: Tensor) -> Tensor:
        return self.ops.symmetric_kl_loss(logits, prior_logits, pairs=self.pairs)
