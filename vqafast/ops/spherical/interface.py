"""Signatures, documentation and checks of MSCD's spherical losses.

Each single loss is the fused loss with the other terms off.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker, choice
from vqafast.ops.random import checked_rng
from vqafast.ops.target import Target, checked_target

PAIRS = ("all", "matched")
NO_PAIRS, ALL_PAIRS, MATCHED_PAIRS = range(3)
NEGATIVES = ("own", "batch")
EUCLID_TEMPERATURE = 0.2


class SphericalTerms(NamedTuple):
    """`total` is differentiable. The rest are unweighted, for logs."""

    total: Tensor
    margin: Tensor
    """L_SPH."""
    contrastive: Tensor
    """L_BDC."""
    kl: Tensor
    """L_PDC."""


class Inputs(NamedTuple):
    """Without an `anchor`, the margin logits M are the anchor and the margin term is on.

    The contrastive term is on given both `cosine`, its negative, and `prior_logits`, its positive.
    """

    anchor: Tensor | None = None
    cosine: Tensor | None = None
    prior_logits: Tensor | None = None
    frequency: Tensor | None = None
    seen: Tensor | None = None
    question_type: Tensor | None = None
    euclid_logits: Tensor | None = None
    beta: Tensor | None = None
    rng: Tensor | None = None
    target_ids: Tensor | None = None
    target_scores: Tensor | None = None

    def first_logits(self) -> Tensor:
        logits = self.cosine if self.anchor is None else self.anchor
        assert logits is not None
        return logits


class Settings(NamedTuple):
    scale: float = 1.0
    noise: float = 0.0
    margin: bool = True
    temperature: float = 1.0
    batch_negatives: bool = False
    pairs: int = NO_PAIRS
    contrastive_weight: float = 1.0
    kl_weight: float = 1.0


@dataclass(frozen=True)
class SphericalFunctions:
    compute: Callable[[Inputs, Settings], list[Tensor]]

    def margin_softmax_loss(
        self,
        cosine: Tensor,
        target: Target,
        *,
        frequency: Tensor,
        seen: Tensor,
        question_type: Tensor,
        euclid_logits: Tensor | None = None,
        beta: Tensor | float = 1.0,
        scale: float = 16.0,
        noise: float = 0.1,
        rng: Tensor | None = None,
        margin: bool = True,
    ) -> Tensor:
        """The cosine-margin softmax L_SPH, a scalar.

        cosine and euclid_logits are [B, A], frequency and seen [T, A], and question_type [B]. With
        beta below 1, the targets' margins blend in one learned from euclid_logits. noise is the
        standard deviation added to every margin, drawn from rng, an int64 (seed, offset).
        margin=False leaves a plain softmax over scale * cosine.
        """
        if not margin:
            euclid_logits, beta, noise = None, 1.0, 0.0
        inputs = _margin_inputs(
            cosine, None, target, frequency, seen, question_type, euclid_logits, beta, noise, rng
        )
        return self.compute(inputs, Settings(scale, noise, margin))[0]

    def vmf_contrastive_loss(
        self,
        anchor: Tensor,
        positive: Tensor,
        negative: Tensor,
        *,
        temperature: float = 1.0,
        negatives: str = "own",
    ) -> Tensor:
        """The vMF contrastive term L_BDC of three [B, A] tensors, a scalar.

        It is the mean of softplus((cos(anchor, negative) - cos(anchor, positive)) / temperature).
        negatives="batch" counts the negative B - 1 times, as the paper's Eq. 12 does.
        """
        check = Checker()
        inputs = Inputs(
            anchor=check.floats("anchor", anchor, "BA"),
            prior_logits=check.floats("positive", positive, "BA"),
            cosine=check.floats("negative", negative, "BA"),
        )
        settings = Settings(1.0, 0.0, False, *_contrast_settings(temperature, negatives))
        return self.compute(inputs, settings)[0]

    def symmetric_kl_loss(
        self, logits: Tensor, prior_logits: Tensor, *, pairs: str = "all"
    ) -> Tensor:
        """The symmetric KL divergence L_PDC between the softmaxes of two [B, A] tensors, a scalar.

        It is averaged over all B x B pairs of rows, or with pairs="matched" over the B own pairs.
        """
        check = Checker()
        inputs = Inputs(
            anchor=check.floats("logits", logits, "BA"),
            prior_logits=check.floats("prior_logits", prior_logits, "BA"),
        )
        return self.compute(inputs, Settings(pairs=ALL_PAIRS + choice("pairs", pairs, PAIRS)))[0]

    def spherical_loss(
        self,
        cosine: Tensor,
        prior_cosine: Tensor,
        target: Target,
        *,
        frequency: Tensor,
        seen: Tensor,
        question_type: Tensor,
        euclid_logits: Tensor | None = None,
        beta: Tensor | float = 1.0,
        scale: float = 16.0,
        noise: float = 0.1,
        rng: Tensor | None = None,
        margin: bool = True,
        temperature: float = 1.0,
        negatives: str = "own",
        pairs: str = "all",
        contrastive_weight: float = 5.0,
        kl_weight: float = 1.0,
    ) -> SphericalTerms:
        """L_SPH + contrastive_weight * L_BDC + kl_weight * L_PDC.

        With M the margin logits, L_BDC is vmf_contrastive_loss(M, prior_cosine, cosine) and L_PDC
        is symmetric_kl_loss(M, prior_cosine). Arguments are as for the three single losses.
        """
        if prior_cosine is None:
            raise TypeError("prior_cosine must be a tensor, not None")
        if not margin:
            euclid_logits, beta, noise = None, 1.0, 0.0
        inputs = _margin_inputs(
            cosine,
            prior_cosine,
            target,
            frequency,
            seen,
            question_type,
            euclid_logits,
            beta,
            noise,
            rng,
        )
        settings = Settings(
            scale,
            noise,
            margin,
            *_contrast_settings(temperature, negatives),
            ALL_PAIRS + choice("pairs", pairs, PAIRS),
            contrastive_weight,
            kl_weight,
        )
        total, terms = self.compute(inputs, settings)
        return SphericalTerms(total, *terms.unbind())


def _contrast_settings(temperature: float, negatives: str) -> tuple[float, bool]:
    if not temperature > 0:
        raise ValueError(f"temperature must be positive, not {temperature}")
    return temperature, bool(choice("negatives", negatives, NEGATIVES))


def _margin_inputs(
    cosine: Tensor,
    prior_cosine: Tensor | None,
    target: Target,
    frequency: Tensor,
    seen: Tensor,
    question_type: Tensor,
    euclid_logits: Tensor | None,
    beta: Tensor | float,
    noise: float,
    rng: Tensor | None,
) -> Inputs:
    if euclid_logits is None and (isinstance(beta, Tensor) or beta != 1):
        raise ValueError("a beta other than the number 1 needs euclid_logits to learn margins from")
    check = Checker()
    return Inputs(
        None,
        check.floats("cosine", cosine, "BA"),
        None if prior_cosine is None else check.floats("prior_cosine", prior_cosine, "BA"),
        check.table("frequency", frequency, "TA"),
        check.table("seen", seen, "TA"),
        check.ids("question_type", question_type, "B", into="T"),
        None if euclid_logits is None else check.floats("euclid_logits", euclid_logits, "BA"),
        None if euclid_logits is None else check.scalar("beta", beta, cosine),
        checked_rng(check, rng) if noise else None,
        *checked_target(check, target),
    )
