"""The definition of the optimizer's step: torch's own clipping, optimizers and loss scaling."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vqafast.ops.optimizer.interface import FIRST_LOSS_SCALE, Matrix, Settings

_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "adamax": torch.optim.Adamax}


class ReferenceOptimizer:
    def __init__(
        self, parameters: Sequence[Tensor], matrices: Sequence[Matrix], settings: Settings
    ) -> None:
        self.parameters, self.settings = parameters, settings
        self.working: Sequence[Tensor | None] = [None] * len(matrices)
        self.optimizer = _OPTIMIZERS[settings.rule](parameters, weight_decay=settings.weight_decay)
        self.scaler = torch.amp.GradScaler(
            parameters[0].device.type,
            FIRST_LOSS_SCALE,
            growth_interval=settings.growth_interval,
            enabled=settings.dtype == torch.float16,
        )

    def refresh(self) -> None:
        """There are no working copies to make."""

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self, learning_rate: float) -> None:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.gradient_clip)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
