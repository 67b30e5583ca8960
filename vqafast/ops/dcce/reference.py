"""The definition of DCCE's loss and read-out, in plain PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.checks import in_working_dtype
from vqafast.ops.dcce.interface import NIE, OFF, TIE, Inputs, Settings
from vqafast.ops.target import TargetParts, soft_cross_entropy

FUSION_FLOOR = 1e-12


def loss(inputs: Inputs, settings: Settings) -> list[Tensor]:
    x = in_working_dtype(inputs)
    target = TargetParts(x.target_ids, x.target_scores).dense(x.vqa_logits)
    vqa = shortcut = question = distribution = penalty = x.vqa_logits.new_zeros(())
    if settings.shortcut == OFF and settings.distribution == OFF:
        vqa = soft_cross_entropy(x.vqa_logits, target)
    if settings.shortcut != OFF:
        shortcut = soft_cross_entropy(_fuse(x.vqa_logits + x.question_logits), target)
        question = soft_cross_entropy(x.question_head_logits, target)
    if settings.distribution != OFF:
        distribution_logits = _distribution_logits(x)
        distribution = soft_cross_entropy(_fuse(x.vqa_logits + distribution_logits), target)
        if settings.softmax_penalty:
            penalty = soft_cross_entropy(distribution_logits, distribution_logits.softmax(1))
        else:
            odds = distribution_logits - _distribution_logits(x, complement=True)
            penalty = -(
                odds.sigmoid() * F.logsigmoid(odds) + (-odds).sigmoid() * F.logsigmoid(-odds)
            ).mean()

    bias = _branch_sum(x, settings).detach() + _constant_sum(x, settings)
    total_effect = _fuse(x.vqa_logits.detach() + bias)
    direct_effect = _fuse(x.constant + bias).expand_as(total_effect)
    kl = soft_cross_entropy(direct_effect, total_effect.softmax(1))

    total = vqa + shortcut + question + distribution + x.penalty_weight * penalty + kl
    return [total, torch.stack([vqa, shortcut, question, distribution, penalty, kl]).detach()]


def scores(inputs: Inputs, settings: Settings) -> Tensor:
    """F(z + u) - F(c + u), without subtracting two nearly equal logarithms.

    For a >= b, sig(a) - sig(b) = sig(a) sig(-b) (1 - exp(b - a)), and a - b does not involve u.
    """
    x = in_working_dtype(inputs)
    bias = _branch_sum(x, settings) + _constant_sum(x, settings)
    falls = x.vqa_logits < x.constant
    high = torch.where(falls, x.constant, x.vqa_logits)
    low = torch.where(falls, x.vqa_logits, x.constant)
    rise = (high + bias).sigmoid() * (-low - bias).sigmoid() * -(low - high).expm1()
    effect = (rise / ((low + bias).sigmoid() + FUSION_FLOOR)).log1p()
    return torch.where(falls, -effect, effect)


def _fuse(logits: Tensor) -> Tensor:
    return (logits.sigmoid() + FUSION_FLOOR).log()


def _distribution_logits(x: Any, complement: bool = False) -> Tensor:
    prior = x.prior.index_select(0, x.question_type)
    prior = 1 - prior if complement else prior
    return F.softplus(x.gate)[:, None] * (prior + x.smoothing.sigmoid()).log()


def _branch_sum(x: Any, settings: Settings) -> Tensor:
    """The part of Q + T that the `tie` branches give."""
    total = x.question_logits if settings.shortcut == TIE else x.constant.new_zeros(())
    return total + _distribution_logits(x) if settings.distribution == TIE else total


def _constant_sum(x: Any, settings: Settings) -> Tensor:
    """The part of Q + T that the `nie` branches give."""
    return x.constant * (int(settings.shortcut == NIE) + int(settings.distribution == NIE))
