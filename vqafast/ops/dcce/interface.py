"""Signatures, documentation and checks of `dcce_loss` and `dcce_scores`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker, choice
from vqafast.ops.target import Target, checked_target

EFFECTS = ("off", "tie", "nie")
OFF, TIE, NIE = range(3)
PENALTIES = ("binary", "softmax")


class DCCETerms(NamedTuple):
    """`total` is differentiable. The rest are unweighted, for logs, and 0 where switched off."""

    total: Tensor
    vqa: Tensor
    """CE(z_k), only with both branches off."""
    shortcut: Tensor
    """CE(F(z_k + z_q))."""
    question: Tensor
    """CE(z_q')."""
    distribution: Tensor
    """CE(F(z_k + z_t))."""
    penalty: Tensor
    kl: Tensor
    """The cross-entropy from TE to DE, which trains `constant`."""


class Inputs(NamedTuple):
    """A branch that is off has no tensors, and the read-out has none of the last four."""

    vqa_logits: Tensor
    constant: Tensor
    question_logits: Tensor | None = None
    prior: Tensor | None = None
    question_type: Tensor | None = None
    gate: Tensor | None = None
    smoothing: Tensor | None = None
    question_head_logits: Tensor | None = None
    penalty_weight: Tensor | None = None
    target_ids: Tensor | None = None
    target_scores: Tensor | None = None


class Settings(NamedTuple):
    shortcut: int
    distribution: int
    softmax_penalty: bool = False


@dataclass(frozen=True)
class DCCEFunctions:
    compute_loss: Callable[[Inputs, Settings], list[Tensor]]
    compute_scores: Callable[[Inputs, Settings], Tensor]

    def dcce_loss(
        self,
        vqa_logits: Tensor,
        target: Target,
        *,
        question_logits: Tensor | None = None,
        question_head_logits: Tensor | None = None,
        prior: Tensor | None = None,
        question_type: Tensor | None = None,
        gate: Tensor | None = None,
        smoothing: Tensor | float | None = None,
        constant: Tensor | float,
        penalty_weight: Tensor | float,
        shortcut: str = "tie",
        distribution: str = "tie",
        penalty: str = "binary",
    ) -> DCCETerms:
        """DCCE's training loss.

        The three logits are [B, A], prior is [T, A], and question_type and gate are [B]. gate comes
        before its softplus and smoothing before its sigmoid. shortcut and distribution are "tie",
        "nie" or "off"; a branch that is off needs none of its arguments. penalty is "binary" (the
        authors' code) or "softmax" (their Eq. 20).
        """
        check = Checker()
        settings = _settings(shortcut, distribution, penalty)
        inputs = _branch_inputs(
            check,
            settings,
            vqa_logits,
            constant,
            question_logits,
            prior,
            question_type,
            gate,
            smoothing,
        )
        head = None
        if settings.shortcut != OFF:
            head = check.floats("question_head_logits", question_head_logits, "BA")
        weight = check.scalar("penalty_weight", penalty_weight, vqa_logits)
        inputs = Inputs(*inputs[:7], head, weight, *checked_target(check, target))
        total, terms = self.compute_loss(inputs, settings)
        return DCCETerms(total, *terms.unbind())

    def dcce_scores(
        self,
        vqa_logits: Tensor,
        *,
        question_logits: Tensor | None = None,
        prior: Tensor | None = None,
        question_type: Tensor | None = None,
        gate: Tensor | None = None,
        smoothing: Tensor | float | None = None,
        constant: Tensor | float,
        shortcut: str = "tie",
        distribution: str = "tie",
    ) -> Tensor:
        """DCCE's read-out TE - DE, [B, A], whose argmax is the answer. Arguments as `dcce_loss`."""
        settings = _settings(shortcut, distribution, "binary")
        inputs = _branch_inputs(
            Checker(),
            settings,
            vqa_logits,
            constant,
            question_logits,
            prior,
            question_type,
            gate,
            smoothing,
        )
        return self.compute_scores(inputs, settings)


def _settings(shortcut: str, distribution: str, penalty: str) -> Settings:
    return Settings(
        choice("shortcut", shortcut, EFFECTS),
        choice("distribution", distribution, EFFECTS),
        bool(choice("penalty", penalty, PENALTIES)),
    )


def _branch_inputs(
    check: Checker,
    settings: Settings,
    vqa_logits: Tensor,
    constant: Tensor | float,
    question_logits: Tensor | None,
    prior: Tensor | None,
    question_type: Tensor | None,
    gate: Tensor | None,
    smoothing: Tensor | float | None,
) -> Inputs:
    always = (
        check.floats("vqa_logits", vqa_logits, "BA"),
        check.scalar("constant", constant, vqa_logits),
        None
        if settings.shortcut == OFF
        else check.floats("question_logits", question_logits, "BA"),
    )
    if settings.distribution == OFF:
        return Inputs(*always)
    if isinstance(gate, Tensor) and gate.dim() == 2:
        gate = gate.squeeze(1)
    return Inputs(
        *always,
        check.table("prior", prior, "TA"),
        check.ids("question_type", question_type, "B", into="T"),
        check.floats("gate", gate, "B"),
        check.scalar("smoothing", smoothing, vqa_logits),
    )
