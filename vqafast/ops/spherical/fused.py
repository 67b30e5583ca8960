"""MSCD's spherical losses on the row programs of csrc/programs."""

from typing import Any

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.native import Launch
from vqafast.ops.operators import Gradients, empty_floats, fused_function, wants_gradient
from vqafast.ops.spherical import reference
from vqafast.ops.spherical.interface import ALL_PAIRS, Inputs, Settings, SphericalTerms
from vqafast.ops.target import target_slots

_TERMS = len(SphericalTerms._fields) - 1
_KL_COLUMNS = 4
# Each group of rows writes its own column sums: more groups give more parallelism and more traffic.
_MOST_GROUPS = {"cpu": 32, "cuda": 512}
_FEWEST_ROWS = {"cpu": 8, "cuda": 1}


def _arguments(inputs: Inputs, settings: Settings) -> dict[str, Any]:
    batch, width = inputs.first_logits().shape
    return {
        **inputs._asdict(),
        **settings._asdict(),
        "batch": batch,
        "width": width,
        "types": 0 if inputs.frequency is None else inputs.frequency.shape[0],
        "target_slots": target_slots(inputs.target_ids),
    }


def _forward(launch: Launch, inputs: Inputs, settings: Settings) -> list[Tensor]:
    logits = inputs.first_logits()
    batch, width = logits.shape
    records = empty_floats(logits, batch, native.RECORD_FLOATS)
    row_terms = empty_floats(logits, _TERMS, batch)
    total, terms = empty_floats(logits), empty_floats(logits, _TERMS)
    arguments = _arguments(inputs, settings)
    groups: Any = None
    group_sums = None
    if settings.pairs == ALL_PAIRS:
        kind = logits.device.type
        groups = torch.sym_min(1 + (batch - 1) // _FEWEST_ROWS[kind], _MOST_GROUPS[kind])
        group_sums = empty_floats(logits, groups * _KL_COLUMNS, width)
    launch(
        "SphericalLossForward",
        logits.device,
        batch,
        width,
        groups,
        records=records,
        row_terms=row_terms,
        group_sums=group_sums,
        **arguments,
    )
    column_sums = None if group_sums is None else group_sums.view(-1, _KL_COLUMNS, width).sum(0)
    launch(
        "SphericalLossTotal",
        logits.device,
        1,
        0,
        row_terms=row_terms,
        column_sums=column_sums,
        batch=batch,
        width=width,
        total=total,
        terms=terms,
        **settings._asdict(),
    )
    return [total, terms, records] + ([] if column_sums is None else [column_sums])


def _backward(
    launch: Launch,
    inputs: Inputs,
    settings: Settings,
    saved: list[Tensor],
    grad_total: Tensor,
    gradients: Gradients,
) -> None:
    logits = inputs.first_logits()
    batch, width = logits.shape
    arguments: dict[str, Any] = _arguments(inputs, settings) | gradients
    launch(
        "SphericalLossBackward",
        logits.device,
        batch,
        width,
        records=saved[0],
        column_sums=saved[1] if settings.pairs == ALL_PAIRS else None,
        grad_total=grad_total,
        **arguments,
    )


_loss = fused_function(
    "spherical_loss", (Inputs, Settings), _forward, _backward, reference.loss, has_terms=True
)


def loss(inputs: Inputs, settings: Settings) -> list[Tensor]:
    held_constant = (inputs.frequency, inputs.seen, inputs.beta, inputs.target_scores)
    if native.serves(inputs.first_logits()) and not wants_gradient(held_constant):
        return _loss(inputs, settings)
    return reference.loss(inputs, settings)
