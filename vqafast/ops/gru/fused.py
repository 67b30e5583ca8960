"""The GRU over a prefix tree: a matrix product and csrc/programs/gru_gates.h for each level.

The input-side product is taken once for each word, and the hidden-side one once for each parent.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.checks import can_look_at
from vqafast.ops.gru import reference
from vqafast.ops.gru.interface import Weights
from vqafast.ops.gru.tree import PrefixTree, shared_tree, unshared_tree
from vqafast.ops.operators import define, differentiable_gradients, empty_floats

# A common word has hundreds of nodes, so its sum is split by columns to spread over a GPU.
_STRIP_COLUMNS = 256


def _levels(starts: list[int]) -> list[tuple[slice, slice]]:
    """The parents and the nodes of each level below the root."""
    return list(pairwise(slice(start, end) for start, end in pairwise(starts)))


def _launch(program: str, rows: slice, shared: dict[str, Any], **more: Any) -> None:
    states = shared["states"]
    count, width = rows.stop - rows.start, states.shape[1]
    native.launch(program, states.device, count, width, width=width, **shared, **more)


def _empty_states(tensors: list[Tensor], starts: list[int]) -> list[Tensor]:
    """Every node's state, and the hidden gates of every node that has children."""
    gates, weight_hh = tensors[:2]
    return [
        gates.new_empty(starts[-1], weight_hh.shape[1]),
        gates.new_empty(starts[-2], gates.shape[1]),
    ]


def _forward(tensors: list[Tensor], starts: list[int]) -> list[Tensor]:
    input_gates, weight_hh, bias_hh, nodes, _ = tensors
    states, hidden_gates = _empty_states(tensors, starts)
    states[0].zero_()
    hidden_gates[0] = bias_hh
    tree = {
        "input_gates": input_gates,
        "hidden_gates": hidden_gates,
        "states": states,
        "words": nodes[0],
        "parents": nodes[1],
    }
    transposed = weight_hh.T
    for above, level in _levels(starts):
        if above.start:
            torch.addmm(bias_hh, states[above], transposed, out=hidden_gates[above])
        _launch("GruForward", level, tree, first_node=level.start)
    return [states, hidden_gates]


def _empty_slopes(tensors: list[Tensor], _starts: list[int]) -> list[Tensor]:
    return [gates.new_empty(gates.shape) for gates in tensors[:2]]


def _backward(tensors: list[Tensor], starts: list[int]) -> list[Tensor]:
    input_gates, hidden_gates, weight_hh, nodes, words, states, carried = tensors
    grad_input_gates, grad_hidden_gates = _empty_slopes(tensors, starts)
    gates = input_gates.shape[1]
    tree = {
        "input_gates": input_gates,
        "hidden_gates": hidden_gates,
        "states": states,
        **dict(
            zip(("words", "parents", "first_child", "end_child", "by_word"), nodes, strict=True)
        ),
        "grad_node_gates": input_gates.new_empty(len(states), gates),
        "grad_hidden_gates": grad_hidden_gates,
    }
    through_gates = None
    for above, level in reversed(_levels(starts)):
        passed = empty_floats(states, level.stop - level.start, 2 * states.shape[1])
        tree.update(passed=passed)
        _launch(
            "GruBackward",
            level,
            tree,
            carried=carried,
            through_gates=through_gates,
            first_node=level.start,
        )
        carried = empty_floats(states, above.stop - above.start, states.shape[1])
        _launch(
            "GruSumChildren",
            above,
            tree,
            carried=carried,
            first_parent=above.start,
            first_node=level.start,
        )
        if above.start:
            through_gates = grad_hidden_gates[above] @ weight_hh
    strips = -(-gates // _STRIP_COLUMNS)
    native.launch(
        "GruSumWords",
        states.device,
        len(input_gates) * strips,
        _STRIP_COLUMNS,
        by_word=tree["by_word"],
        grad_node_gates=tree["grad_node_gates"],
        first_place=words[1],
        end_place=words[2],
        grad_input_gates=grad_input_gates,
        strips=strips,
        strip_columns=_STRIP_COLUMNS,
        gates=gates,
    )
    return [grad_input_gates, grad_hidden_gates]


_SCHEMA = "(Tensor[] tensors, SymInt[] level_starts) -> Tensor[]"
_forward_operator = define("question_gru_forward", _SCHEMA, _forward, _empty_states)
_backward_operator = define("question_gru_backward", _SCHEMA, _backward, _empty_slopes)


def _plain_leaf_states(tensors: tuple[Tensor, ...], starts: list[int]) -> list[Tensor]:
    input_gates, weight_hh, bias_hh, nodes, _ = tensors
    states = weight_hh.new_zeros(1, weight_hh.shape[1])
    for above, level in _levels(starts):
        previous = states[(nodes[1, level] - above.start).clamp_min(0)]
        states = reference.next_state(previous, input_gates[nodes[0, level]], weight_hh, bias_hh)
    return [states.float()]


class _LeafStates(torch.autograd.Function):
    """In float32, so that the gradients of identical questions are summed in it."""

    @staticmethod
    def forward(ctx: Any, starts: list[int], *tensors: Tensor) -> Tensor:
        states, hidden_gates = _forward_operator(list(tensors), starts)
        ctx.starts = starts
        ctx.save_for_backward(*tensors, states, hidden_gates)
        return states[starts[-2] :].to(torch.float32, copy=True)

    @staticmethod
    def backward(ctx: Any, grad_leaves: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, states, hidden_gates = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(
                lambda *given: _plain_leaf_states(given, ctx.starts),
                tensors,
                ctx.needs_input_grad[1:],
                [grad_leaves],
            )
        input_gates, weight_hh, _, nodes, words = tensors
        grad_input_gates, grad_hidden_gates = _backward_operator(
            [input_gates, hidden_gates, weight_hh, nodes, words, states, grad_leaves], ctx.starts
        )
        grad_weight = None
        if ctx.needs_input_grad[2]:
            grad_weight = grad_hidden_gates.T @ states[: len(hidden_gates)]
        return None, grad_input_gates, grad_weight, grad_hidden_gates.sum(0), None, None


def encode(tokens: Tensor, tree: PrefixTree | None, weights: Weights) -> Tensor:
    if tokens.numel() == 0 or not native.serves(weights.weight_hh):
        return reference.encode(tokens, tree, weights)
    if tree is None:
        tree = shared_tree(tokens) if can_look_at(tokens) else unshared_tree(tokens)
    nodes, words, leaves, starts = tree.to(weights.embedding.device)
    input_gates = reference.input_gates(words[0], weights)
    states = _LeafStates.apply(
        list(starts), input_gates, weights.weight_hh, weights.bias_hh, nodes, words
    )
    return states.index_select(0, leaves - starts[-2]).to(input_gates.dtype)
