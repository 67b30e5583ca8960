"""The definition of dropout, in plain PyTorch."""

from torch import Tensor

from vqafast.ops.dropout.interface import Inputs, Settings
from vqafast.ops.random import draws


def thin(inputs: Inputs, settings: Settings) -> list[Tensor]:
    x, rng = inputs
    return [x * (draws(rng, *x.shape) >= settings.drop_below) * settings.gain]
