"""Each row's cross-entropy on its row program, which stores no [B, A] softmax."""

from typing import Any

from torch import Tensor

from vqafast.ops import native
from vqafast.ops.cross_entropy import reference
from vqafast.ops.cross_entropy.interface import Inputs, Settings
from vqafast.ops.native import Launch
from vqafast.ops.operators import Gradients, empty_floats, fused_function, wants_gradient
from vqafast.ops.target import target_slots


def _over(launch: Launch, program: str, inputs: Inputs, **more: Any) -> None:
    batch, width = inputs.logits.shape
    more.update(inputs._asdict(), width=width, target_slots=target_slots(inputs.target_ids))
    launch(program, inputs.logits.device, batch, width, **more)


def _forward(launch: Launch, inputs: Inputs, _: Settings) -> list[Tensor]:
    batch = inputs.logits.shape[0]
    row_losses = empty_floats(inputs.logits, batch)
    records = empty_floats(inputs.logits, batch, native.RECORD_FLOATS)
    _over(launch, "CrossEntropyForward", inputs, losses=row_losses, records=records)
    return [row_losses, records]


def _backward(
    launch: Launch,
    inputs: Inputs,
    _: Settings,
    saved: list[Tensor],
    grad_losses: Tensor,
    gradients: Gradients,
) -> None:
    _over(
        launch,
        "CrossEntropyBackward",
        inputs,
        records=saved[0],
        grad_losses=grad_losses,
        **gradients,
    )


_losses = fused_function(
    "row_cross_entropy", (Inputs, Settings), _forward, _backward, reference.losses
)


def losses(inputs: Inputs, settings: Settings) -> list[Tensor]:
    if native.serves(inputs.logits) and not wants_gradient([inputs.target_scores]):
        return _losses(inputs, settings)
    return reference.losses(inputs, settings)
