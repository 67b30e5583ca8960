"""`F.linear`, with odd widths padded for a GPU."""

import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.checks import product_dtype

# cuBLAS's fast 16-bit kernels need rows of whole 16-byte words, and 3,129 answers are not.
_ALIGNMENT = 8
PADDING_DEVICES = ("cuda",)


def missing_columns(x: Tensor, width: int) -> int:
    """How many would bring rows of this width, in a product with x, up to speed."""
    is_padded = x.device.type in PADDING_DEVICES and product_dtype(x).itemsize == 2
    return -width % _ALIGNMENT if is_padded else 0


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, inputs = weight.shape
    more_outputs, more_inputs = missing_columns(weight, outputs), missing_columns(weight, inputs)
    if not (more_outputs or more_inputs):
        return F.linear(x, weight, bias)
    return F.linear(
        F.pad(x, (0, more_inputs)) if more_inputs else x,
        F.pad(weight.to(product_dtype(weight)), (0, more_inputs, 0, more_outputs)),
        None if bias is None else F.pad(bias, (0, more_outputs)),
    )[..., :outputs]
