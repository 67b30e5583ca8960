"""What the reference and the fused optimizer are given, and what they do."""

from collections.abc import Sequence, Set
from enum import IntEnum
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

RULES = ("adam", "adamw", "adamax")
FIRST_LOSS_SCALE = 65536.0


class Role(IntEnum):
    WHOLE_DIRECTION = 0
    """The model multiplies by gain * parameter / |parameter|."""
    ROW_DIRECTIONS = 1
    """The model multiplies by the parameter's rows, each scaled to length 1."""
    PLAIN = 2
    GAIN = 3


class Matrix(NamedTuple):
    """A parameter that the model uses in matrix products alone."""

    parameter: Tensor
    role: Role = Role.PLAIN
    gain: Tensor | None = None


class Settings(NamedTuple):
    rule: str
    weight_decay: float
    gradient_clip: float
    dtype: torch.dtype
    """Of the products. With float16 the loss is scaled, and steps that overflow are skipped."""
    growth_interval: int = 2000
    """The steps without an overflow after which the loss scale doubles."""
    unclipped: Set[Tensor] = frozenset()
    """Parameters whose gradients are neither clipped nor counted in the norm."""


class State(NamedTuple):
    """What an optimizer has gathered, in the order of its parameters. Either kind loads it."""

    moments: list[Tensor]
    """Each [2, *the parameter's shape]."""
    steps: Tensor
    """[parameters]: how often each has moved."""
    loss_scale: Tensor
    """[2]: the scale, and the steps since it last changed."""


class Optimizer(Protocol):
    """Made from (parameters, the matrices among them, settings)."""

    working: Sequence[Tensor | None]
    """For each matrix, what the model must multiply by, or None if it computes that itself."""
    leaves: Sequence[Tensor]
    """What the loss is differentiated by: each parameter, or its working copy."""
    gradients: Sequence[Tensor | None]
    """By `leaves`. `backward` sets them, and they can be replaced before `step`."""

    def state(self) -> State: ...

    def load_state(self, state: State) -> None: ...

    def refresh(self) -> None:
        """Makes the working copies again, after anything else changed the parameters."""

    def backward(self, loss: Tensor) -> None: ...

    def step(self, learning_rate: float) -> None:
        """Clips the gradients by their norm, applies them and drops them."""
