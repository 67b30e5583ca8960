"""The skip-thoughts GRU on csrc/programs/packed_gru.h, with one batched product a step.

The input-side products and the weights' gradients are taken once, for all the steps together.
"""

from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.linear import missing_columns
from vqafast.ops.native import Launch
from vqafast.ops.operators import Gradients, empty_floats, fused_function
from vqafast.ops.packed_gru import reference
from vqafast.ops.packed_gru.interface import GATES, HIDDEN_SIDE, INPUT_SIDE, Inputs, Settings


class _Steps:
    """Launches programs on one step's sequences."""

    def __init__(self, launch: Launch, given: Inputs, settings: Settings) -> None:
        drop_below, gain, *sizes = settings
        self._launch = launch
        self._masks: dict[str, Any] = {"rng": given.rng, "drop_below": drop_below, "gain": gain}
        self.rows = [slice(*pair) for pair in pairwise(accumulate(map(int, sizes), initial=0))]
        self.sequences = self.rows[0].stop

    def launch(self, program: str, step: slice, by_gate: Tensor, **arguments: Any) -> None:
        """`step` is of the rows of by_gate [3, rows, width]."""
        _, gate_rows, width = by_gate.shape
        self._launch(
            program,
            by_gate.device,
            step.stop - step.start,
            width,
            by_gate=by_gate.flatten(0, 1),
            gate_rows=gate_rows,
            first_row=step.start,
            width=width,
            **self._masks,
            **arguments,
        )

    def after_first(self, step: slice) -> slice:
        """Its rows in a tensor that leaves out the first step, whose states before are zero."""
        return slice(step.start - self.sequences, step.stop - self.sequences)


def _by_gate(weight: Tensor) -> Tensor:
    return weight.unflatten(0, (GATES, -1))


def _forward(launch: Launch, given: Inputs, settings: Settings) -> list[Tensor]:
    steps, x = _Steps(launch, given, settings), given.inputs
    words, width = len(x), given.weight_hh.shape[1]
    thin_inputs = x.new_empty(GATES, *x.shape)
    for step in steps.rows:
        steps.launch("ThinForGates", step, thin_inputs, whole=x[step], side=INPUT_SIDE)
    bias = _by_gate(given.bias)[:, None]
    input_gates = torch.baddbmm(bias, thin_inputs, _by_gate(given.weight_ih).mT).contiguous()

    states, hidden_gates = x.new_empty(words, width), torch.empty_like(input_gates)
    thin_states = x.new_empty(GATES, words - steps.sequences, width)
    hidden_gates[:, : steps.sequences].zero_()
    previous, weight = hidden_gates[0], _by_gate(given.weight_hh).mT
    for step in steps.rows:
        if step.start:
            thin = steps.after_first(step)
            steps.launch("ThinForGates", thin, thin_states, whole=previous, side=HIDDEN_SIDE)
            torch.bmm(thin_states[:, thin], weight, out=hidden_gates[:, step])
        steps.launch(
            "PackedGruForward",
            step,
            input_gates,
            hidden_gates=hidden_gates.flatten(0, 1),
            previous=previous,
            states=states,
        )
        previous = states[step]
    # Backward reads the states, so the caller gets a copy that it may change.
    return [states.clone(), states, thin_inputs, thin_states, input_gates, hidden_gates]


def _backward(
    launch: Launch,
    given: Inputs,
    settings: Settings,
    saved: list[Tensor],
    grad: Tensor,
    gradients: Gradients,
) -> None:
    steps, grad = _Steps(launch, given, settings), grad.contiguous()
    states, thin_inputs, thin_states, input_gates, hidden_gates = saved
    grad_input_gates, grad_hidden_gates = map(torch.empty_like, (input_gates, hidden_gates))
    carried = empty_floats(states, steps.sequences, states.shape[1]).zero_()
    for before, step in reversed(list(pairwise([None, *steps.rows]))):
        assert step is not None
        steps.launch(
            "PackedGruBackward",
            step,
            input_gates,
            hidden_gates=hidden_gates.flatten(0, 1),
            previous=hidden_gates[0] if before is None else states[before],
            grad_states=grad,
            carried=carried,
            grad_input_gates=grad_input_gates.flatten(0, 1),
            grad_hidden_gates=grad_hidden_gates.flatten(0, 1),
        )
        if before is not None:
            through = torch.bmm(grad_hidden_gates[:, step], _by_gate(given.weight_hh))
            every_row = slice(0, through.shape[1])
            steps.launch(
                "SumOverGates", every_row, through, whole=carried, side=HIDDEN_SIDE, adds=True
            )

    if (wanted := gradients["grad_inputs"]) is not None:
        through = torch.bmm(grad_input_gates, _by_gate(given.weight_ih))
        for step in steps.rows:
            steps.launch(
                "SumOverGates", step, through, whole=wanted[step], side=INPUT_SIDE, adds=False
            )
    if (wanted := gradients["grad_weight_ih"]) is not None:
        torch.bmm(grad_input_gates.mT, thin_inputs, out=_by_gate(wanted))
    if (wanted := gradients["grad_weight_hh"]) is not None:
        torch.bmm(grad_hidden_gates[:, steps.sequences :].mT, thin_states, out=_by_gate(wanted))
    if (wanted := gradients["grad_bias"]) is not None:
        torch.sum(grad_input_gates, 1, out=_by_gate(wanted))


_run = fused_function(
    "packed_gru", (Inputs, lambda *numbers: numbers), _forward, _backward, reference.run
)


def run(given: Inputs, settings: Settings) -> list[Tensor]:
    x, weight_ih = given.inputs, given.weight_ih
    if not native.serves(x):
        return reference.run(given, settings)
    if more := missing_columns(x, x.shape[1]):
        given = given._replace(inputs=F.pad(x, (0, more)), weight_ih=F.pad(weight_ih, (0, more)))
    return _run(given, settings)
