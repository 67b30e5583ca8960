"""Signature, documentation and checks of `packed_gru`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker, product_dtype
from vqafast.ops.dropout.interface import dropout_settings
from vqafast.ops.random import checked_rng

GATES = 3
INPUT_SIDE, HIDDEN_SIDE = 0, 1
"""Sequence b's mask for a side and a gate is row 6b + 3 side + gate of the generator's draws."""

Settings = tuple[float, ...]
"""Dropout's two settings, then the size of each step."""


class Inputs(NamedTuple):
    inputs: Tensor
    weight_ih: Tensor
    weight_hh: Tensor
    bias: Tensor
    rng: Tensor | None


@dataclass(frozen=True)
class PackedGRUFunctions:
    compute: Callable[[Inputs, Settings], list[Tensor]]

    def packed_gru(
        self,
        inputs: Tensor,
        step_sizes: Sequence[int],
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias: Tensor,
        *,
        dropout: float = 0.0,
        rng: Tensor | None = None,
    ) -> Tensor:
        """Every state of a GRU without hidden-side biases, from a zero state.

        inputs [N, E], weight_ih [3H, E], weight_hh [3H, H], bias [3H] -> [N, H]. `inputs` and
        `step_sizes` are a `PackedSequence`'s `data` and `batch_sizes.tolist()`.

        Each sequence has six dropout masks, the same at every step: for each gate, one on the input
        and one on the state. The state that is carried on is not dropped.
        """
        check = Checker()
        check.floats("inputs", inputs, "NE")
        check.floats("weight_hh", weight_hh, "GH")
        if weight_hh.shape[0] != GATES * weight_hh.shape[1]:
            raise ValueError(f"weight_hh must have shape [3H, H], not {list(weight_hh.shape)}")
        check.floats("weight_ih", weight_ih, "GE")
        check.floats("bias", bias, "G")
        if sum(step_sizes) != len(inputs) or any(a < b for a, b in pairwise([*step_sizes, 0])):
            raise ValueError(
                f"step_sizes must never rise, and add up to the {len(inputs)} rows of inputs, "
                f"but are {list(step_sizes)}"
            )
        settings = (*dropout_settings("dropout", dropout), *(size for size in step_sizes if size))
        dtype = product_dtype(weight_hh)
        x, weight_ih, weight_hh, bias = (t.to(dtype) for t in (inputs, weight_ih, weight_hh, bias))
        rng = checked_rng(check, rng) if dropout else None
        return self.compute(Inputs(x, weight_ih, weight_hh, bias, rng), settings)[0]
