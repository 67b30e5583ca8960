"""DCCE's loss and read-out as a module."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from vqafast.nn.fused_module import FusedModule
from vqafast.ops.dcce.interface import DCCETerms
from vqafast.ops.target import Target


class DCCELoss(FusedModule):
    """Owns the [T, A] `prior` (see `answer_prior`), two learned scalars and the penalty's weight.

    Give its parameters to the optimizer, and call `set_epoch` at the start of each epoch.
    """

    prior: Tensor
    penalty_weight: Tensor

    def __init__(
        self,
        prior: Tensor,
        *,
        shortcut: str = "tie",
        distribution: str = "tie",
        penalty: str = "binary",
        peak_penalty_weight: float = 2.0,
    ) -> None:
        super().__init__()
        self.shortcut, self.distribution, self.penalty = shortcut, distribution, penalty
        self.peak_penalty_weight = peak_penalty_weight
        self.register_buffer("prior", prior.detach().clone())
        self.register_buffer(
            "penalty_weight", torch.tensor(float(peak_penalty_weight), device=prior.device)
        )
        self.smoothing = nn.Parameter(
            torch.tensor(-1.0, device=prior.device), distribution != "off"
        )
        self.constant = nn.Parameter(torch.tensor(0.0, device=prior.device))

    def set_epoch(self, epoch: int, epochs: int) -> None:
        """The penalty's weight falls along a cosine to 0 at two thirds of the epochs."""
        end = math.ceil(2 * epochs / 3)
        share = math.cos(math.pi / 2 * epoch / end) if epoch < end else 0.0
        self.penalty_weight.fill_(self.peak_penalty_weight * share)

    def forward(
        self,
        vqa_logits: Tensor,
        target: Target,
        *,
        question_logits: Tensor | None = None,
        question_head_logits: Tensor | None = None,
        question_type: Tensor | None = None,
        gate: Tensor | None = None,
    ) -> DCCETerms:
        """Arguments as `vqafast.functional.dcce_loss`; backpropagate `.total`."""
        return self.ops.dcce_loss(
            vqa_logits,
            target,
            question_head_logits=question_head_logits,
            penalty_weight=self.penalty_weight,
            penalty=self.penalty,
            **self._branches(question_logits, question_type, gate),
        )

    def scores(
        self,
        vqa_logits: Tensor,
        *,
        question_logits: Tensor | None = None,
        question_type: Tensor | None = None,
        gate: Tensor | None = None,
    ) -> Tensor:
        """The debiased read-out TE - DE, [B, A]."""
        return self.ops.dcce_scores(
            vqa_logits, **self._branches(question_logits, question_type, gate)
        )

    def _branches(
        self, question_logits: Tensor | None, question_type: Tensor | None, gate: Tensor | None
    ) -> dict[str, Any]:
        return {
            "question_logits": question_logits,
            "prior": self.prior,
            "question_type": question_type,
            "gate": gate,
            "smoothing": self.smoothing,
            "constant": self.constant,
            "shortcut": self.shortcut,
            "distribution": self.distribution,
        }
