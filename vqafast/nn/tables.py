"""The per-type tables that the losses own, counted from a training set."""

import torch
from torch import Tensor

from vqafast.ops.checks import Checker
from vqafast.ops.target import Target, checked_target

LEAST_QUESTIONS = 5
MOST_ENTROPY_BITS = 4.5


def answer_prior(target: Target, question_type: Tensor, types: int, answers: int) -> Tensor:
    """DCCE's `prior`, [types, answers]: each answer's mean score over the questions of a type."""
    totals = _sum_by_type(target, question_type, types, answers)
    questions = question_type.bincount(minlength=types).clamp_min(1)
    return (totals / questions[:, None]).float()


def answer_frequency(
    votes: Target, question_type: Tensor, types: int, answers: int, annotators: Tensor | int = 10
) -> tuple[Tensor, Tensor]:
    """MSCD's `frequency` and `seen`, each [types, answers], from vote counts in a target's form.

    `annotators` is the number of votes cast on a question: one number, or one for each. Answers
    with under five questions' worth of votes count as seen but not frequent, and a type whose
    answers have an entropy of 4.5 bits or more has no frequent ones.
    """
    counts = _sum_by_type(votes, question_type, types, answers)
    worth = _sum_by_type(votes, question_type, types, answers, annotators)
    frequent = counts * (worth > LEAST_QUESTIONS - 1e-6)
    shares = frequent / frequent.sum(1, keepdim=True).clamp_min(1e-12)
    entropy_bits = -(shares * shares.clamp_min(1e-300).log2()).sum(1, keepdim=True)
    return (shares * (entropy_bits < MOST_ENTROPY_BITS)).float(), (counts > 0).float()


def _sum_by_type(
    target: Target, question_type: Tensor, types: int, answers: int, divisor: Tensor | int = 1
) -> Tensor:
    check = Checker()
    check.sizes.update(T=types, A=answers)
    question_type = check.ids("question_type", question_type, "B", into="T")
    table = torch.zeros(types, answers, dtype=torch.float64, device=question_type.device)
    ids, values = checked_target(check, target).sparse(table[:1].expand(len(question_type), -1))
    values = values / torch.as_tensor(divisor, device=table.device).reshape(-1, 1)
    return table.index_put_((question_type[:, None], ids), values, accumulate=True)
