"""The definition of the optimizer's step: torch's own clipping, optimizers and loss scaling."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vqafast.ops.optimizer.interface import FIRST_LOSS_SCALE, Matrix, Settings, State

_OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "adamax": torch.optim.Adamax}


class ReferenceOptimizer:
    def __init__(
        self, parameters: Sequence[Tensor], matrices: Sequence[Matrix], settings: Settings
    ) -> None:
        self.leaves, self.settings = parameters, settings
        self.gradients: Sequence[Tensor | None] = []
        self._moment_names = "exp_avg", "exp_inf" if settings.rule == "adamax" else "exp_avg_sq"
        self.working: Sequence[Tensor | None] = [None] * len(matrices)
        self.optimizer = _OPTIMIZERS[settings.rule](parameters, weight_decay=settings.weight_decay)
        self.scaler = torch.amp.GradScaler(
            parameters[0].device.type,
            FIRST_LOSS_SCALE,
            growth_interval=settings.growth_interval,
            enabled=settings.dtype == torch.float16,
        )

    def state(self) -> State:
        kept = [self.optimizer.state.get(parameter, {}) for parameter in self.leaves]
        moments = [
            torch.stack([entry.get(name, torch.zeros_like(leaf)) for name in self._moment_names])
            for entry, leaf in zip(kept, self.leaves, strict=True)
        ]
        scaler = self.scaler.state_dict()
        return State(
            moments,
            torch.tensor([float(entry.get("step", 0)) for entry in kept]),
            torch.tensor([scaler.get("scale", 1.0), scaler.get("_growth_tracker", 0)]),
        )

    def load_state(self, state: State) -> None:
        for leaf, moments, steps in zip(self.leaves, state.moments, state.steps, strict=True):
            named = zip(self._moment_names, moments.to(leaf.device, copy=True), strict=True)
            self.optimizer.state[leaf] = dict(named, step=steps.clone())
        scale, steps_at_scale = state.loss_scale.tolist()
        self.scaler.load_state_dict(
            self.scaler.state_dict() | {"scale": scale, "_growth_tracker": int(steps_at_scale)}
        )

    def refresh(self) -> None:
        """There are no working copies to make."""

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()
        self.gradients = [leaf.grad for leaf in self.leaves]
        self.optimizer.zero_grad()

    def step(self, learning_rate: float) -> None:
        for leaf, gradient in zip(self.leaves, self.gradients, strict=True):
            leaf.grad = gradient
        self.gradients = []
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.scaler.unscale_(self.optimizer)
        clipped = [leaf for leaf in self.leaves if leaf not in self.settings.unclipped]
        torch.nn.utils.clip_grad_norm_(clipped, self.settings.gradient_clip)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
