"""`linear` for inputs that are mostly zeros, as after a ReLU and a dropout."""

from typing import Any

import torch
from torch import Tensor

from vqafast.ops.checks import product_dtype
from vqafast.ops.linear import linear
from vqafast.ops.operators import is_eager
from vqafast.ops.sparse_product import is_quicker, sparse_product

# With fewer, transposing the weight and its gradient takes most of what is saved.
FEWEST_ROWS = 1024


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = x.new_empty(len(x), len(weight))
        sparse_product(x, weight.T, bias, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        grad_weight = None
        if wants_weight and (torch.is_grad_enabled() or not is_eager([grad])):
            grad_weight = grad.T @ x
        elif wants_weight:
            transposed = weight.new_empty(weight.shape[::-1])
            sparse_product(x.T, grad, None, transposed)
            grad_weight = transposed.T.contiguous()
        return grad @ weight if wants_x else None, grad_weight, grad.sum(0) if wants_bias else None


def sparse_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    tensors = x, weight, bias
    gains = (
        is_eager(tensors)
        and x.dim() == 2
        and len(x) >= FEWEST_ROWS
        and x.shape[1] == weight.shape[1]
        and product_dtype(x) == x.dtype
        and all(tensor.is_cpu and is_quicker(tensor) for tensor in tensors)
    )
    return _SparseLinear.apply(*tensors) if gains else linear(*tensors)
