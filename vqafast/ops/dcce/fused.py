"""DCCE's loss and read-out on the row programs of csrc/programs."""

from typing import Any

from torch import Tensor

from vqafast.ops import native
from vqafast.ops.dcce import reference
from vqafast.ops.dcce.interface import DCCETerms, Inputs, Settings
from vqafast.ops.native import Launch
from vqafast.ops.operators import (
    Gradients,
    empty_floats,
    fused_function,
    fused_read_out,
    wants_gradient,
)
from vqafast.ops.target import target_slots

_TERMS = len(DCCETerms._fields) - 1


def _arguments(inputs: Inputs, settings: Settings) -> dict[str, Any]:
    return {
        **inputs._asdict(),
        **settings._asdict(),
        "batch": inputs.vqa_logits.shape[0],
        "width": inputs.vqa_logits.shape[1],
        "types": 0 if inputs.prior is None else inputs.prior.shape[0],
        "target_slots": target_slots(inputs.target_ids),
    }


def _forward(launch: Launch, inputs: Inputs, settings: Settings) -> list[Tensor]:
    logits = inputs.vqa_logits
    batch, width = logits.shape
    records = empty_floats(logits, batch, native.RECORD_FLOATS)
    row_terms = empty_floats(logits, _TERMS, batch)
    total, terms = empty_floats(logits), empty_floats(logits, _TERMS)
    arguments = _arguments(inputs, settings)
    launch(
        "DcceLossForward",
        logits.device,
        batch,
        width,
        records=records,
        row_terms=row_terms,
        **arguments,
    )
    launch(
        "DcceLossTotal",
        logits.device,
        1,
        0,
        row_terms=row_terms,
        penalty_weight=inputs.penalty_weight,
        batch=batch,
        total=total,
        terms=terms,
    )
    return [total, terms, records]


def _backward(
    launch: Launch,
    inputs: Inputs,
    settings: Settings,
    saved: list[Tensor],
    grad_total: Tensor,
    gradients: Gradients,
) -> None:
    logits = inputs.vqa_logits
    batch, width = logits.shape
    outputs: dict[str, Any] = {**gradients, "row_scalar_grads": empty_floats(logits, 2, batch)}
    arguments = _arguments(inputs, settings) | outputs
    launch(
        "DcceLossBackward",
        logits.device,
        batch,
        width,
        records=saved[0],
        grad_total=grad_total,
        **arguments,
    )
    launch("DcceScalarGradients", logits.device, 2, 0, batch=batch, **outputs)


def _read_out(launch: Launch, inputs: Inputs, settings: Settings) -> list[Tensor]:
    logits = inputs.vqa_logits
    batch, width = logits.shape
    result = empty_floats(logits, batch, width)
    launch("DcceScores", logits.device, batch, width, scores=result, **_arguments(inputs, settings))
    return [result]


_loss = fused_function(
    "dcce_loss", (Inputs, Settings), _forward, _backward, reference.loss, has_terms=True
)
_scores = fused_read_out("dcce_scores", (Inputs, Settings), _read_out)


def loss(inputs: Inputs, settings: Settings) -> list[Tensor]:
    held_constant = (inputs.prior, inputs.penalty_weight, inputs.target_scores)
    if native.serves(inputs.vqa_logits) and not wants_gradient(held_constant):
        return _loss(inputs, settings)
    return reference.loss(inputs, settings)


def scores(inputs: Inputs, settings: Settings) -> Tensor:
    if native.serves(inputs.vqa_logits) and not wants_gradient(inputs):
        return _scores(inputs, settings)
    return reference.scores(inputs, settings)
