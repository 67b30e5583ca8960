"""Epochs of shuffled batches."""

import time

import numpy as np
import torch
from torch import Tensor

from vqafast.console import console, track
from vqafast.data.batches import BatchLoader, Rows
from vqafast.data.dataset import Split
from vqafast.errors import VqaError
from vqafast.training.step import TrainingStep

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


def epoch_order(rows: Rows, seed: int, epoch: int) -> Rows:
    return np.random.default_rng([seed, epoch]).permutation(rows)


def fit(
    step: TrainingStep, loader: BatchLoader, split: Split, rows: Rows, seed: int
) -> list[dict[str, float]]:
    """Trains on these rows of the split, and returns each epoch's mean losses."""
    recipe = step.model.recipe
    history = []
    for epoch in range(recipe.epochs):
        step.start_epoch(epoch)
        order = epoch_order(rows, seed, epoch)
        title = f"Epoch {epoch + 1}/{recipe.epochs}"
        log, started = _LossLog(epoch), time.perf_counter()
        for start in track(range(0, len(order), recipe.batch_size), title):
            chosen = order[start : start + recipe.batch_size]
            log.add(step(loader.batch(split, chosen), loader.labels(split, chosen)))
        history.append(log.means())
        rate = len(order) / (time.perf_counter() - started)
        terms = "  ".join(f"{name} {value:.3f}" for name, value in history[-1].items() if value)
        console.print(f"{title}  {terms}  {rate:,.0f} questions/s")
    if not all(parameter.isfinite().all() for parameter in step.parameters):
        raise VqaError(
            "the last step left weights that are not finite; try a lower --learning-rate"
        )
    return history
