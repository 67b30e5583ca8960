"""Weight normalisation and the cast to 16 bits, in two passes over the matrix each way."""

from typing import Any

from torch import Tensor

from vqafast.ops import native
from vqafast.ops.native import Launch
from vqafast.ops.operators import Gradients, empty_floats, fused_function
from vqafast.ops.weight_norm import reference
from vqafast.ops.weight_norm.interface import Inputs, Settings


def _over(launch: Launch, program: str, matrix: Tensor, **arguments: Any) -> None:
    rows, width = matrix.shape
    launch(program, matrix.device, rows, width, width=width, **arguments)


def _dot(launch: Launch, left: Tensor, right: Tensor) -> Tensor:
    dots = empty_floats(left, left.shape[0])
    _over(launch, "RowDots", left, left=left, right=right, dots=dots)
    return dots.sum()


def _forward(launch: Launch, inputs: Inputs, settings: Settings) -> list[Tensor]:
    direction = inputs.weight_v
    weight, square_norm = (
        direction.new_empty(direction.shape, dtype=settings.dtype),
        _dot(launch, direction, direction),
    )
    _over(
        launch,
        "WeightNormForward",
        direction,
        square_norm=square_norm,
        weight=weight,
        **inputs._asdict(),
    )
    return [weight, square_norm]


def _backward(
    launch: Launch,
    inputs: Inputs,
    _: Settings,
    saved: list[Tensor],
    grad_weight: Tensor,
    gradients: Gradients,
) -> None:
    sums = {"square_norm": saved[0], "along_v": _dot(launch, grad_weight, inputs.weight_v)}
    _over(
        launch,
        "WeightNormBackward",
        grad_weight,
        grad_weight=grad_weight,
        **inputs._asdict(),
        **sums,
        **gradients,
    )


_normalise = fused_function(
    "weight_norm", (Inputs, Settings), _forward, _backward, reference.normalise
)


def normalise(inputs: Inputs, settings: Settings) -> list[Tensor]:
    return (_normalise if native.serves(inputs.weight_v) else reference.normalise)(inputs, settings)
