"""A model, its data and its step, set up alike for training and for profiling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from vqafast.console import console
from vqafast.data.batches import Batch, Labels, Rows
from vqafast.data.dataset import Dataset
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader, Shapes, fixed_shapes
from vqafast.data.recoding import split_in, vocabulary_for
from vqafast.devices import Hardware
from vqafast.errors import VqaError, check_seed
from vqafast.evaluation.holdout import held_out_rows
from vqafast.files import PathLike
from vqafast.methods import Method, Recipe, method_named
from vqafast.models import BACKBONES
from vqafast.nn import use_reference
from vqafast.team import ALONE, Team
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
    """The training questions that have an answer in the vocabulary and are not held out."""
    held_out: Rows
    seed: int
    team: Team

    def batch_rows(self, epoch: int) -> list[Rows]:
        """This process's part of each batch. One too short to share goes to all, whole."""
        batches = epoch_batches(self.loader.split, self.rows, self.model.recipe, self.seed, epoch)
        size, rank = self.team.size, self.team.rank
        return [np.array_split(rows, size)[rank] if len(rows) >= size else rows for rows in batches]

    def inputs(self, batches: list[Rows], shapes: Shapes | None) -> Iterator[tuple[Batch, Labels]]:
        return zip(
            self.loader.batches(batches, shapes), map(self.loader.labels, batches), strict=True
        )

    @cached_property
    def test_loader(self) -> BatchLoader:
        split = split_in(self.model.vocabulary, self.data, "test")
        return BatchLoader(self.loader.supply, split, self.loader.plan)

    def shapes(self) -> Shapes:
        batches = chain.from_iterable(map(self.batch_rows, range(self.model.recipe.epochs)))
        return fixed_shapes(self.loader.split, islice(batches, _PLANNED_BATCHES), self.loader.plan)

    def shapes_for(self, step: Step) -> Shapes | None:
        """Padding is idle work, so only a captured step gets it."""
        return self.shapes() if step.replays else None


@dataclass(frozen=True)
class Plan:
    """What is to be trained. Making one is quick, and finds the faults in the settings."""

    method: type[Method]
    recipe: Recipe
    data: Dataset
    seed: int
    validation: float

    def job(
        self,
        hardware: Hardware,
        team: Team = ALONE,
        *,
        fused: bool = True,
        resident_gb: float | None = None,
        pretrained: bool = True,
    ) -> Job:
        """Prints the memory plan before it fills the device."""
        data, backbone = self.data, BACKBONES.named(self.recipe.backbone)
        vocabulary = vocabulary_for(data, backbone.tokenizer, self.recipe.top_answers)
        split = split_in(vocabulary, data, "train")
        held_out = held_out_rows(split, self.validation)
        rows = np.setdiff1d(np.flatnonzero(split.votes.any(1)), held_out)
        if not len(rows):
            raise VqaError(f"{data.folder}: no training question has an answer in the vocabulary")
        if self.recipe.batch_size < team.size:
            raise VqaError(
                f"a batch of {self.recipe.batch_size} is too few for {team.size} processes"
            )

        torch.manual_seed(self.seed)
        model = new_model(self.method, self.recipe, vocabulary, data, split, rows)
        if pretrained:
            team.from_leader(model.backbone.load_pretrained)
        use_reference(model, not fused)
        memory = plan_memory(model, data.features, hardware, resident_gb)
        console.print(str(memory))
        supply = FeatureSupply(data.features, hardware.device, memory.resident_bytes)
        for tensor in model.to(hardware.device).state_dict().values():
            team.follow_leader(tensor)
        loader = BatchLoader(supply, split, backbone.plan)
        return Job(model, hardware, data, loader, rows, held_out, self.seed, team)


def make_plan(
    dataset: PathLike,
    method: str,
    config: PathLike | None,
    settings: Mapping[str, Any],
    seed: int = 0,
    validation: float = 0.0,
) -> Plan:
    check_seed(seed)
    method_type, data = method_named(method), Dataset(dataset)
    recipe = resolve_recipe(method_type, data, config, settings)
    return Plan(method_type, recipe, data, seed, validation)


def set_up(
    dataset: PathLike,
    method: str,
    hardware: Hardware,
    *,
    config: PathLike | None = None,
    settings: Mapping[str, Any],
    fused: bool = True,
) -> Job:
    """A job on the whole training split, for measuring."""
    plan = make_plan(dataset, method, config, settings)
    return plan.job(hardware, fused=fused, pretrained=False)
