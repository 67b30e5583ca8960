"""DCCE's loss and read-out on the row programs of csrc/programs."""

from typing import Any

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.dcce import reference
from vqafast.ops.dcce.interface import OFF, DCCETerms, Inputs, Settings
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
# The smoothing and the constant.
_SCALARS = 2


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
    logits, arguments = inputs.vqa_logits, _arguments(inputs, settings)
    device, (batch, width) = logits.device, logits.shape
    table_rows = 0 if settings.distribution == OFF else min(batch, arguments["types"])
    log_priors = empty_floats(logits, table_rows, width)
    records = empty_floats(logits, batch, native.RECORD_FLOATS)
    total, terms = empty_floats(logits), empty_floats(logits, _TERMS)
    scalar_slopes = empty_floats(logits, _SCALARS)
    arguments.update(
        log_priors=log_priors,
        log_odds=None if settings.softmax_penalty else torch.empty_like(log_priors),
        row_values=empty_floats(logits, _TERMS + _SCALARS, batch),
    )
    if table_rows:
        launch("DccePriorLogarithms", device, table_rows, width, **arguments)
    launch("DcceLossForward", device, batch, width, records=records, **arguments)
    arguments.update(total=total, terms=terms, scalar_slopes=scalar_slopes)
    launch("DcceLossTotal", device, 1, 0, **arguments)
    return [total, terms, records, log_priors, scalar_slopes]


def _backward(
    launch: Launch,
    inputs: Inputs,
    settings: Settings,
    saved: list[Tensor],
    grad_total: Tensor,
    gradients: Gradients,
) -> None:
    arguments: dict[str, Any] = _arguments(inputs, settings) | gradients
    arguments.update(zip(("records", "log_priors", "scalar_slopes"), saved, strict=True))
    device, (batch, width) = inputs.vqa_logits.device, inputs.vqa_logits.shape
    launch("DcceLossBackward", device, batch, width, grad_total=grad_total, **arguments)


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
