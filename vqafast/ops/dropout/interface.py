"""Signature, documentation and checks of `dropout`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker
from vqafast.ops.random import DRAW_RANGE, checked_rng


class Inputs(NamedTuple):
    x: Tensor
    rng: Tensor


class Settings(NamedTuple):
    drop_below: int
    """An entry whose draw is below this is dropped."""
    gain: float
    """What the others are multiplied by."""


def dropout_settings(name: str, chance: float) -> Settings:
    if not 0 <= chance <= 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {chance}")
    return Settings(round(chance * DRAW_RANGE), 1 / (1 - chance) if chance < 1 else 0.0)


@dataclass(frozen=True)
class DropoutFunctions:
    compute: Callable[[Inputs, Settings], list[Tensor]]

    def dropout(self, x: Tensor, chance: float, *, rng: Tensor | None = None) -> Tensor:
        """Training-mode dropout of x [B, H]. rng is an int64 (seed, offset)."""
        check = Checker()
        inputs = Inputs(check.floats("x", x, "BH"), checked_rng(check, rng))
        return self.compute(inputs, dropout_settings("chance", chance))[0]
