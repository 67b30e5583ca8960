"""One optimizer step in mixed precision."""

from typing import Protocol

from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.devices import Hardware
from vqafast.methods import Method
from vqafast.nn.matrices import ModelMatrices
from vqafast.ops.optimizer import fused
from vqafast.ops.optimizer.interface import Optimizer, Settings
from vqafast.ops.optimizer.reference import ReferenceOptimizer
from vqafast.stages import stage


class Step(Protocol):
    hardware: Hardware
    replays: bool
    """Whether it replays a capture, and so gains from batches of one shape."""

    def start_epoch(self, epoch: int) -> None: ...

    def __call__(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """Returns the loss and its terms, still on the device and valid until the next call."""


class TrainingStep:
    replays = False

    def __init__(self, model: Method, hardware: Hardware) -> None:
        self.model, self.hardware = model, hardware
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        recipe, self._matrices = model.recipe, ModelMatrices(model)
        settings = Settings(
            recipe.optimizer, recipe.weight_decay, recipe.gradient_clip, hardware.dtype
        )._replace(unclipped=set(model.unclipped_parameters()))
        self.is_fused = model.fused and fused.serves(parameters)
        optimizer = fused.FusedOptimizer if self.is_fused else ReferenceOptimizer
        self.optimizer: Optimizer = optimizer(parameters, self._matrices.matrices, settings)
        self._learning_rate = recipe.rate_at(0)

    def start_epoch(self, epoch: int) -> None:
        self.model.train()
        self.model.start_epoch(epoch)
        self.optimizer.refresh()
        self._learning_rate = self.model.recipe.rate_at(epoch)

    def __call__(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        losses = self.differentiate(batch, labels)
        self.update()
        return losses

    def differentiate(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """Leaves the gradients with the optimizer."""
        with stage("data"):
            batch = batch.in_dtype(self.hardware.dtype)
        with (
            stage("heads"),
            self.hardware.autocast(),
            self._matrices.lending(self.optimizer.working),
        ):
            losses = self.model.losses(batch, labels)
        with stage("backward"):
            self.optimizer.backward(losses["total"])
        return {name: loss.detach() for name, loss in losses.items()}

    def update(self) -> None:
        with stage("optimizer"):
            self.optimizer.step(self._learning_rate)
