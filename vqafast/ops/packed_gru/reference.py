"""The definition of the skip-thoughts GRU, in plain PyTorch."""

import torch
from torch import Tensor

from vqafast.ops.gru.reference import gated
from vqafast.ops.packed_gru.interface import GATES, HIDDEN_SIDE, INPUT_SIDE, Inputs, Settings
from vqafast.ops.random import draws


def run(given: Inputs, settings: Settings) -> list[Tensor]:
    drop_below, gain, *sizes = settings
    step_sizes = [int(size) for size in sizes] or [0]
    sequences, weights = step_sizes[0], (given.weight_ih, given.weight_hh)
    widest = max(weight.shape[1] for weight in weights)
    kept = given.inputs.new_ones(sequences, 2, GATES, widest)
    if given.rng is not None:
        kept = kept * (draws(given.rng, 2 * GATES * sequences, widest) >= drop_below).view_as(kept)

    def products(side: int, x: Tensor) -> Tensor:
        thinned = x[:, None] * kept[: len(x), side, :, : x.shape[1]] * gain
        by_gate = weights[side].unflatten(0, (GATES, -1))
        return torch.einsum("bgi,ghi->bgh", thinned, by_gate).flatten(1)

    state, states = given.inputs.new_zeros(sequences, given.weight_hh.shape[1]), []
    for inputs in given.inputs.split(step_sizes):
        state = state[: len(inputs)]
        state = gated(
            state, products(INPUT_SIDE, inputs) + given.bias, products(HIDDEN_SIDE, state)
        )
        states.append(state)
    return [torch.cat(states)]
