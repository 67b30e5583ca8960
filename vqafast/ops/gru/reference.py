"""The definition of the question GRU, in plain PyTorch."""

import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.gru.interface import Weights
from vqafast.ops.gru.tree import PrefixTree
from vqafast.ops.linear import linear


def encode(tokens: Tensor, _: PrefixTree | None, weights: Weights) -> Tensor:
    state = weights.weight_hh.new_zeros(len(tokens), weights.weight_hh.shape[1])
    for gates in input_gates(tokens.to(state.device), weights).unbind(1):
        state = next_state(state, gates, weights.weight_hh, weights.bias_hh)
    return state


def input_gates(words: Tensor, weights: Weights) -> Tensor:
    embedded = F.embedding(words, weights.embedding, weights.padding_idx)
    return linear(embedded.to(weights.weight_ih.dtype), weights.weight_ih, weights.bias_ih)


def next_state(state: Tensor, gates: Tensor, weight_hh: Tensor, bias_hh: Tensor) -> Tensor:
    return gated(state, gates, F.linear(state, weight_hh, bias_hh))


def gated(state: Tensor, from_input: Tensor, from_state: Tensor) -> Tensor:
    input_reset, input_update, input_candidate = from_input.chunk(3, 1)
    hidden_reset, hidden_update, recalled = from_state.chunk(3, 1)
    reset, update = (input_reset + hidden_reset).sigmoid(), (input_update + hidden_update).sigmoid()
    return (1 - update) * (input_candidate + reset * recalled).tanh() + update * state
