"""The definition of MSCD's spherical losses, in plain PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.checks import in_working_dtype
from vqafast.ops.random import normal_like
from vqafast.ops.spherical.interface import (
    ALL_PAIRS,
    EUCLID_TEMPERATURE,
    NO_PAIRS,
    Inputs,
    Settings,
)
from vqafast.ops.target import TargetParts, soft_cross_entropy
from vqafast.ops.vectors import unit


def loss(inputs: Inputs, settings: Settings) -> list[Tensor]:
    x = in_working_dtype(inputs)
    anchor = x.anchor
    margin = contrastive = kl = (x.cosine if anchor is None else anchor).new_zeros(())
    if anchor is None:
        target = TargetParts(x.target_ids, x.target_scores).dense(x.cosine)
        anchor = settings.scale * x.cosine
        if settings.margin:
            anchor = settings.scale * _rotate(x.cosine, 1 - _margins(x, target, settings.noise))
        margin = soft_cross_entropy(anchor, target * x.seen.index_select(0, x.question_type))
    if x.cosine is not None and x.prior_logits is not None:
        contrastive = _contrastive(anchor, x.prior_logits, x.cosine, settings)
    if settings.pairs != NO_PAIRS:
        kl = _symmetric_kl(anchor, x.prior_logits, settings.pairs == ALL_PAIRS)
    total = margin + settings.contrastive_weight * contrastive + settings.kl_weight * kl
    return [total, torch.stack([margin, contrastive, kl]).detach()]


def _margins(x: Any, target: Tensor, noise: float) -> Tensor:
    frequency = x.frequency.index_select(0, x.question_type)
    fixed = frequency + noise * normal_like(frequency, x.rng) if noise else frequency
    if x.euclid_logits is None:
        return fixed
    # A finite floor makes a row without frequent answers uniform.
    floor = torch.finfo(frequency.dtype).min
    learned = torch.where(frequency > 0, x.euclid_logits / EUCLID_TEMPERATURE, floor).softmax(1)
    return torch.where(target != 0, x.beta * fixed + (1 - x.beta) * learned, fixed)


def _rotate(cosine: Tensor, angle: Tensor) -> Tensor:
    """cos(acos(cosine) + angle), continued by a straight line past a half turn."""
    sine_square = (1 - cosine) * (1 + cosine)
    inside = sine_square > 0
    # The root is taken of 1 at the poles, where its slope would be infinite.
    sine = torch.where(inside, sine_square, 1.0).sqrt() * inside
    curved = cosine * angle.cos() - sine * angle.sin()
    return torch.where(cosine > -angle.cos(), curved, cosine - angle * angle.sin())


def _contrastive(anchor: Tensor, positive: Tensor, negative: Tensor, settings: Settings) -> Tensor:
    gap = (unit(anchor) * (unit(negative) - unit(positive))).sum(1) / settings.temperature
    if settings.batch_negatives:
        gap = gap + gap.new_full((), len(gap) - 1).log()
    return F.softplus(gap).mean()


def _symmetric_kl(logits: Tensor, prior_logits: Tensor, all_pairs: bool) -> Tensor:
    own, prior = logits.log_softmax(1), prior_logits.log_softmax(1)
    # KL(P_i || R_j) is linear in log R_j, so its mean over j needs only the mean of log R.
    met_by_own, met_by_prior = (prior.mean(0), own.mean(0)) if all_pairs else (prior, own)
    both_ways = own.exp() * (own - met_by_own) + prior.exp() * (prior - met_by_prior)
    return both_ways.sum(1).mean() / 2
