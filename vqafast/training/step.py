"""One optimizer step in mixed precision."""

from typing import Any

import nvtx
import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.devices import Hardware
from vqafast.methods import Method


class TrainingStep:
    def __init__(self, model: Method, hardware: Hardware) -> None:
        self.model, self.hardware = model, hardware
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        recipe = model.recipe
        settings: dict[str, Any] = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay}
        self.optimizer: torch.optim.Optimizer
        if recipe.optimizer == "adamax":
            self.optimizer = torch.optim.Adamax(self.parameters, foreach=True, **settings)
        else:
            decoupled = recipe.optimizer == "adamw"
            self.optimizer = torch.optim.Adam(
                self.parameters, fused=True, decoupled_weight_decay=decoupled, **settings
            )
        self.scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )

    def start_epoch(self, epoch: int) -> None:
        self.model.train()
        self.model.start_epoch(epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = self.model.recipe.rate_at(epoch)

    def __call__(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """Returns the loss and its terms, still on the device."""
        with nvtx.annotate("forward", domain="vqafast"), self.hardware.autocast():
            losses = self.model.losses(batch, labels)
        with nvtx.annotate("backward", domain="vqafast"):
            self.scaler.scale(losses["total"]).backward()
        with nvtx.annotate("optimizer", domain="vqafast"):
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.model.recipe.gradient_clip)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}
