"""Epochs of shuffled batches."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from vqafast.console import track
from vqafast.errors import VqaError
from vqafast.stopwatch import Stopwatch
from vqafast.team import Team
from vqafast.training.job import Job
from vqafast.training.log import Epoch
from vqafast.training.randomness import seed_epoch
from vqafast.training.step import Step

# Reading a loss stalls a GPU, so the losses are looked at in bulk.
_STEPS_BETWEEN_CHECKS = 32


class _LossLog:
    """One epoch's losses, as means over the team."""

    def __init__(self, epoch: int, team: Team) -> None:
        self.epoch, self.team = epoch, team
        self.names: list[str] = []
        self.checked: list[list[float]] = []
        self.pending: list[Tensor] = []

    def add(self, losses: dict[str, Tensor]) -> None:
        self.names = list(losses)
        self.pending.append(torch.stack(list(losses.values())))
        if len(self.pending) == _STEPS_BETWEEN_CHECKS:
            self._check()

    def means(self) -> dict[str, float]:
        self._check()
        return dict(zip(self.names, np.mean(self.checked, 0).tolist(), strict=True))

    def _check(self) -> None:
        if not self.pending:
            return
        for values in self.team.add_up(torch.stack(self.pending) / self.team.size).tolist():
            self.checked.append(values)
            if not np.isfinite(values).all():
                pairs = zip(self.names, values, strict=True)
                terms = ", ".join(
                    f"{name} = {value}" for name, value in pairs if not np.isfinite(value)
                )
                raise VqaError(
                    f"the loss is not finite at epoch {self.epoch + 1}, step {len(self.checked)} "
                    f"({terms}); try a lower --learning-rate or --precision fp32"
                )
        self.pending.clear()


def fit(job: Job, step: Step, first_epoch: int = 0) -> Iterator[Epoch]:
    """Yields each epoch once its weights are known to be sound."""
    epochs = job.model.recipe.epochs
    shapes = job.shapes_for(step)
    for epoch in range(first_epoch, epochs):
        log, waiting = _LossLog(epoch, job.team), Stopwatch(job.hardware.device)
        started = time.perf_counter()
        seed_epoch(job.seed, epoch, job.team.rank)
        step.start_epoch(epoch)
        batches = job.batch_rows(epoch)
        inputs = job.inputs(batches, shapes)
        for _ in track(batches, f"Epoch {epoch + 1}/{epochs}"):
            with waiting.running():
                batch, labels = next(inputs)
            log.add(step(batch, labels))
        losses, seconds = log.means(), time.perf_counter() - started
        _check_weights(job, epoch)
        rate = len(job.rows) / seconds
        yield Epoch(epoch + 1, losses, len(batches), seconds, waiting.seconds(), rate)


@torch.no_grad()
def _check_weights(job: Job, epoch: int) -> None:
    sums = torch.stack([weight.sum(dtype=torch.float64) for weight in job.model.parameters()])
    if not job.team.add_up(sums.clone()).isfinite().all():
        raise VqaError(
            f"epoch {epoch + 1} left weights that are not finite; try a lower --learning-rate"
        )
    leaders = job.team.follow_leader(sums.clone())
    if job.team.add_up((~torch.isclose(sums, leaders, 1e-4, 1e-4)).sum()):
        raise VqaError(
            f"the processes' weights differ after epoch {epoch + 1}; a method must use the same "
            "parameters on every part of a batch"
        )
    # Running statistics are each process's own, and only the leader's are saved.
    for buffer in job.model.buffers():
        job.team.follow_leader(buffer)
