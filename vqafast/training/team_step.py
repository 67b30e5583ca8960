"""A step that several processes take together, each on its part of the batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.team import Team
from vqafast.training.step import Step, TrainingStep


class _Contribution:
    """One process's gradients and, last, a 1: all times its questions, in one float32 buffer."""

    replays = False

    def __init__(self, step: TrainingStep) -> None:
        self._step, self.hardware = step, step.hardware
        leaves = step.optimizer.leaves
        sizes = [leaf.numel() for leaf in leaves]
        self.buffer = torch.empty(sum(sizes) + 1, dtype=torch.float32, device=leaves[0].device)
        pieces = zip(self.buffer[:-1].split(sizes), leaves, strict=True)
        self.parts = [piece.view_as(leaf) for piece, leaf in pieces]
        self.reached: list[bool] = []

    def start_epoch(self, epoch: int) -> None:
        self._step.start_epoch(epoch)

    def __call__(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        losses = self._step.differentiate(batch, labels)
        gradients = self._step.optimizer.gradients
        self.reached = [gradient is not None for gradient in gradients]
        for part, gradient in zip(self.parts, gradients, strict=True):
            if gradient is None:
                part.zero_()
            else:
                part.copy_(gradient)
        self.buffer[-1].fill_(1)
        self.buffer.mul_(len(batch.tokens))
        return losses


class TeamStep:
    """`wrap` may capture the work up to the sum, but never the sum itself.

    NCCL needs a collective captured on every process or on none, and a batch can overflow the
    fixed shapes on one alone.
    """

    def __init__(self, step: TrainingStep, team: Team, wrap: Callable[[Step], Step]) -> None:
        self._step, self._team, self.hardware = step, team, step.hardware
        self._own = _Contribution(step)
        self._contribute = wrap(self._own)
        self.replays = self._contribute.replays
        self._means = [torch.empty_like(leaf) for leaf in step.optimizer.leaves]

    def start_epoch(self, epoch: int) -> None:
        self._contribute.start_epoch(epoch)

    def __call__(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        losses = self._contribute(batch, labels)
        summed = self._team.add_up(self._own.buffer)
        summed.div_(summed[-1].clone())
        torch._foreach_copy_(self._means, self._own.parts)
        pairs = zip(self._means, self._own.reached, strict=True)
        self._step.optimizer.gradients = [mean if reached else None for mean, reached in pairs]
        self._step.update()
        return losses
