"""Epochs of shuffled batches."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqafast.console import console, track
from vqafast.errors import VqaError
from vqafast.stopwatch import Stopwatch
from vqafast.training.job import Job
from vqafast.training.step import Step

# Reading a loss stalls a GPU, so the losses are looked at in bulk.
_STEPS_BETWEEN_CHECKS = 32


class _LossLog:
    """One epoch's losses."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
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
        for values in torch.stack(self.pending).tolist() if self.pending else []:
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


class Epoch(NamedTuple):
    losses: dict[str, float]
    timing: dict[str, float]


def fit(job: Job, step: Step) -> list[Epoch]:
    epochs = job.model.recipe.epochs
    shapes = job.shapes_for(step)
    history = []
    for epoch in range(epochs):
        title = f"Epoch {epoch + 1}/{epochs}"
        log, waiting, started = _LossLog(epoch), Stopwatch(job.hardware.device), time.perf_counter()
        step.start_epoch(epoch)
        batches = job.batch_rows(epoch)
        inputs = job.inputs(batches, shapes)
        for _ in track(batches, title):
            with waiting.running():
                batch, labels = next(inputs)
            log.add(step(batch, labels))
        losses, seconds, waited = log.means(), time.perf_counter() - started, waiting.seconds()
        timing = {"steps": len(batches), "seconds": seconds, "seconds_waiting_for_data": waited}
        history.append(Epoch(losses, timing))
        terms = "  ".join(f"{name} {value:.3f}" for name, value in losses.items() if value)
        console.print(
            f"{title}  {terms}  {len(job.rows) / seconds:,.0f} questions/s, "
            f"{waited / seconds:.0%} waiting for data"
        )
    if not all(parameter.isfinite().all() for parameter in job.model.parameters()):
        raise VqaError(
            "the last step left weights that are not finite; try a lower --learning-rate"
        )
    return history
