"""Signature, documentation and checks of `weight_norm`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from vqafast.ops.checks import Checker, product_dtype

_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


class Inputs(NamedTuple):
    weight_v: Tensor
    weight_g: Tensor


class Settings(NamedTuple):
    dtype_code: int

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[int(self.dtype_code)]


@dataclass(frozen=True)
class WeightNormFunctions:
    compute: Callable[[Inputs, Settings], list[Tensor]]

    def weight_norm(self, weight_v: Tensor, weight_g: Tensor | float) -> Tensor:
        """weight_g * weight_v / |weight_v| for a matrix, in autocast's dtype where that is on."""
        check = Checker()
        inputs = Inputs(
            check.floats("weight_v", weight_v, "OI"), check.scalar("weight_g", weight_g, weight_v)
        )
        return self.compute(inputs, Settings(_DTYPES.index(product_dtype(weight_v))))[0]
