"""Signature, documentation and checks of `question_gru`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker, product_dtype
from vqafast.ops.gru.tree import PrefixTree


class Weights(NamedTuple):
    """`embedding` keeps its dtype; the rest are in the dtype of the products."""

    embedding: Tensor
    padding_idx: int | None
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor


@dataclass(frozen=True)
class GRUFunctions:
    compute: Callable[[Tensor, PrefixTree | None, Weights], Tensor]

    def question_gru(
        self,
        tokens: Tensor,
        embedding: Tensor,
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor,
        bias_hh: Tensor,
        *,
        padding_idx: int | None = None,
        tree: PrefixTree | None = None,
    ) -> Tensor:
        """The last state of `nn.GRU` over embedded tokens, from a zero state and through the pads.

        tokens [B, L], embedding [V, E], weight_ih [3H, E], weight_hh [3H, H], biases [3H]
        -> [B, H].

        Questions that begin alike share that work. Finding them reads `tokens`, so leave `tokens`
        on the CPU even when the weights are on a GPU; tokens on a GPU, or under torch.compile, give
        the same result without the sharing. `tree` is for the trainer, which finds them ahead.
        """
        check = Checker()
        check.floats("embedding", embedding, "VE")
        check.floats("weight_hh", weight_hh, "GH")
        if weight_hh.shape[0] != 3 * weight_hh.shape[1]:
            raise ValueError(f"weight_hh must have shape [3H, H], not {list(weight_hh.shape)}")
        check.floats("weight_ih", weight_ih, "GE")
        check.floats("bias_ih", bias_ih, "G")
        check.floats("bias_hh", bias_hh, "G")
        if isinstance(tokens, Tensor) and tokens.is_cpu:
            check.device = tokens.device
        tokens = check.ids("tokens", tokens, "BL", into="V")
        dtype = product_dtype(weight_hh)
        layer = [tensor.to(dtype) for tensor in (weight_ih, weight_hh, bias_ih, bias_hh)]
        return self.compute(tokens, tree, Weights(embedding, padding_idx, *layer))
