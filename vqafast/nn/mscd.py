"""MSCD's whole loss and its read-out as a module."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from vqafast.nn.spherical import MarginModule
from vqafast.ops.checks import Checker, choice
from vqafast.ops.target import Target, checked_target

SPACES = ("spherical", "euclidean")


class MSCDTerms(NamedTuple):
    """`total` is differentiable. The rest are unweighted, for logs, and 0 where left out."""

    total: Tensor
    margin: Tensor
    """L_SPH."""
    contrastive: Tensor
    """L_BDC."""
    kl: Tensor
    """L_PDC."""
    euclid: Tensor
    """L_BEI."""
    counterexample: Tensor
    """L_MCI."""
    supcon: Tensor


class MSCDLoss(MarginModule):
    """The fused spherical terms, and each further term whose input is given.

    `margins` are the options of `MarginSoftmaxLoss`. Call `set_epoch` at the start of each epoch.
    constraint_space="euclidean" puts L_BDC and L_PDC on the Euclidean logits instead.
    """

    def __init__(
        self,
        frequency: Tensor,
        seen: Tensor,
        *,
        temperature: float = 1.0,
        negatives: str = "own",
        pairs: str = "all",
        constraint_space: str = "spherical",
        contrastive_weight: float = 5.0,
        kl_weight: float = 1.0,
        euclid_weight: float = 5.0,
        counterexample_weight: float = 5.0,
        supcon_weight: float = 1.0,
        **margins: Any,
    ) -> None:
        super().__init__(frequency, seen, **margins)
        self.temperature, self.negatives, self.pairs = temperature, negatives, pairs
        self.contrastive_weight, self.kl_weight = contrastive_weight, kl_weight
        self.euclid_weight, self.counterexample_weight = euclid_weight, counterexample_weight
        self.supcon_weight = supcon_weight
        self.constrains_euclid = bool(choice("constraint_space", constraint_space, SPACES))

    def forward(
        self,
        cosine: Tensor,
        prior_cosine: Tensor | None,
        target: Target,
        *,
        question_type: Tensor,
        euclid_logits: Tensor | None = None,
        counterexample_logits: Tensor | None = None,
        joint: Tensor | None = None,
    ) -> MSCDTerms:
        """Backpropagate `.total`.

        prior_cosine [B, A] adds L_BDC and L_PDC; euclid_logits [B, A] add L_BEI and the learned
        margin; counterexample_logits [P, B, A], the Euclidean head on P mismatched pairings, add
        L_MCI; joint [B, H] adds SupCon.
        """
        total, margin, contrastive, kl = self._constrained_margin(
            cosine, prior_cosine, target, question_type, euclid_logits
        )
        euclid = counterexample = supcon = torch.zeros_like(total)
        wants_euclid = euclid_logits is not None and self.euclid_weight != 0
        if not wants_euclid and counterexample_logits is None and joint is None:
            return MSCDTerms(total, margin, contrastive, kl, euclid, counterexample, supcon)

        check = Checker()
        check.floats("cosine", cosine, "BA")
        parts = checked_target(check, target)
        ids, scores = parts.sparse(total.detach().expand(cosine.shape))
        if euclid_logits is not None and wants_euclid:
            weights = scores * self.seen[question_type[:, None], ids]
            seen_target = weights if parts.ids is None else (ids, weights)
            euclid = self.ops.row_cross_entropy(euclid_logits, seen_target).mean()
        best = best_answers(ids, scores)
        if counterexample_logits is not None:
            logits = check.floats("counterexample_logits", counterexample_logits, "PBA")
            surprise = self.ops.row_cross_entropy(logits.flatten(0, 1), best.repeat(len(logits)))
            counterexample = (-surprise).exp().sum() / len(best)
        if joint is not None:
            supcon = self.ops.supcon_loss(check.floats("joint", joint, "BH"), best)
        total = (
            total
            + self.euclid_weight * euclid
            + self.counterexample_weight * counterexample
            + self.supcon_weight * supcon
        )
        return MSCDTerms(
            total,
            margin,
            contrastive,
            kl,
            euclid.detach(),
            counterexample.detach(),
            supcon.detach(),
        )

    def scores(self, cosine: Tensor, euclid_logits: Tensor) -> Tensor:
        """The ensemble of the two heads, [B, A]."""
        return self.ops.mscd_scores(cosine, euclid_logits)

    def _constrained_margin(
        self,
        cosine: Tensor,
        prior_cosine: Tensor | None,
        target: Target,
        question_type: Tensor,
        euclid_logits: Tensor | None,
    ) -> tuple[Tensor, ...]:
        """The weighted sum of L_SPH, L_BDC and L_PDC, then each of them."""
        margins = self._margins(question_type, euclid_logits)
        contrast = {"temperature": self.temperature, "negatives": self.negatives}
        if prior_cosine is not None and not self.constrains_euclid:
            return self.ops.spherical_loss(
                cosine,
                prior_cosine,
                target,
                pairs=self.pairs,
                contrastive_weight=self.contrastive_weight,
                kl_weight=self.kl_weight,
                **contrast,
                **margins,
            )
        total = margin = self.ops.margin_softmax_loss(cosine, target, **margins)
        contrastive = kl = torch.zeros_like(margin)
        if prior_cosine is not None:
            if euclid_logits is None:
                raise TypeError('constraint_space="euclidean" needs euclid_logits')
            contrastive = self.ops.vmf_contrastive_loss(
                euclid_logits, prior_cosine, cosine, **contrast
            )
            kl = self.ops.symmetric_kl_loss(euclid_logits, prior_cosine, pairs=self.pairs)
            total = margin + self.contrastive_weight * contrastive + self.kl_weight * kl
        return total, margin.detach(), contrastive.detach(), kl.detach()


def best_answers(ids: Tensor, scores: Tensor) -> Tensor:
    """Each row's highest-scoring id, and the lowest such id on a tie."""
    beaten = scores < scores.amax(1, keepdim=True)
    return ids.masked_fill(beaten, torch.iinfo(ids.dtype).max).amin(1)
