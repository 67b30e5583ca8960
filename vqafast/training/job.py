"""A model, its data and its step, set up alike for training and for profiling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from vqafast.console import console
from vqafast.data.batches import Batch, Labels, Rows
from vqafast.data.dataset import Dataset
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader, Shapes, fixed_shapes
from vqafast.devices import Hardware
from vqafast.errors import VqaError, check_seed
from vqafast.files import PathLike
from vqafast.methods import Method, method_named
from vqafast.nn import use_reference
from vqafast.training.graph import CapturedStep
from vqafast.training.memory import plan_memory
from vqafast.training.order import epoch_batches
from vqafast.training.recipes import resolve_recipe
from vqafast.training.start import new_model
from vqafast.training.step import Step

# The fixed shapes hold this many of a run's first batches, and so nearly all of the rest.
_PLANNED_BATCHES = 1000


@dataclass(frozen=True)
class Job:
    model: Method
    hardware: Hardware
    data: Dataset
    loader: BatchLoader
    rows: Rows
    """The training questions that have an answer in the vocabulary."""
    seed: int

    def batch_rows(self, epoch: int) -> list[Rows]:
        return epoch_batches(self.loader.split, self.rows, self.model.recipe, self.seed, epoch)

    def inputs(self, batches: list[Rows], shapes: Shapes | None) -> Iterator[tuple[Batch, Labels]]:
        return zip(
            self.loader.batches(batches, shapes), map(self.loader.labels, batches), strict=True
        )

    def shapes(self) -> Shapes:
        batches = chain.from_iterable(map(self.batch_rows, range(self.model.recipe.epochs)))
        return fixed_shapes(self.loader.split, islice(batches, _PLANNED_BATCHES))

    def shapes_for(self, step: Step) -> Shapes | None:
        """Padding is idle work, so only a captured step gets it."""
        return self.shapes() if isinstance(step, CapturedStep) else None


def set_up(
    dataset: PathLike,
    method: str,
    hardware: Hardware,
    *,
    seed: int = 0,
    config: PathLike | None = None,
    settings: Mapping[str, Any],
    fused: bool = True,
    resident_gb: float | None = None,
) -> Job:
    """Prints the memory plan before it fills the device."""
    check_seed(seed)
    method_type, data = method_named(method), Dataset(dataset)
    recipe = resolve_recipe(method_type.recipe_type, data, config, settings)
    split = data.split("train")
    rows = np.flatnonzero(split.votes.any(1))
    if not len(rows):
        raise VqaError(f"{dataset}: no training question has an answer in the vocabulary")

    torch.manual_seed(seed)
    model = new_model(method_type, recipe, data, split, rows)
    use_reference(model, not fused)

    plan = plan_memory(model, data.features, hardware, resident_gb)
    console.print(str(plan))
    supply = FeatureSupply(data.features, hardware.device, plan.resident_bytes)
    return Job(model.to(hardware.device), hardware, data, BatchLoader(supply, split), rows, seed)
