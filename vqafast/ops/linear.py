"""`F.linear`, with odd widths padded for a GPU."""

import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.checks import product_dtype

# cuBLAS's fast 16-bit kernels need rows of whole 16-byte words, and 3,129 answers are not.
_ALIGNMENT = 8
PADDING_DEVICES = ("cuda",)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, inputs = weight.shape
    more_outputs, more_inputs = -outputs % _ALIGNMENT, -inputs % _ALIGNMENT
    if x.device.type not in PADDING_DEVICES or not (more_outputs or more_inputs):
        return F.linear(x, weight, bias)
    if (dtype := product_dtype(weight)).itemsize != 2:
        return F.linear(x, weight, bias)
    return F.linear(
        F.pad(x, (0, more_inputs)) if more_inputs else x,
        F.pad(weight.to(dtype), (0, more_inputs, 0, more_outputs)),
        None if bias is None else F.pad(bias, (0, more_outputs)),
    )[..., :outputs]
