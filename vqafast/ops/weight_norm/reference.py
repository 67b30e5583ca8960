"""The definition of weight normalisation, in plain PyTorch."""

from torch import Tensor

from vqafast.ops.checks import in_working_dtype
from vqafast.ops.weight_norm.interface import Inputs, Settings


def normalise(inputs: Inputs, settings: Settings) -> list[Tensor]:
    weight_v, weight_g = in_working_dtype(inputs)
    return [(weight_v * (weight_g / weight_v.square().sum().sqrt())).to(settings.dtype)]
