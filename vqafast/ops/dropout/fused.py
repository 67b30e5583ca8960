"""Dropout on its row program. On a CPU, torch draws its masks on one thread, a number at a time."""

from torch import Tensor

from vqafast.ops import native
from vqafast.ops.dropout import reference
from vqafast.ops.dropout.interface import Inputs, Settings
from vqafast.ops.native import Launch
from vqafast.ops.operators import Gradients, fused_function


def _mask(
    launch: Launch, given: Tensor, thinned: Tensor | None, rng: Tensor, settings: Settings
) -> None:
    rows, width = given.shape
    launch(
        "Dropout",
        given.device,
        rows,
        width,
        given=given,
        thinned=thinned,
        rng=rng,
        width=width,
        **settings._asdict(),
    )


def _forward(launch: Launch, inputs: Inputs, settings: Settings) -> list[Tensor]:
    thinned = inputs.x.new_empty(inputs.x.shape)
    _mask(launch, inputs.x, thinned, inputs.rng, settings)
    return [thinned]


def _backward(
    launch: Launch,
    inputs: Inputs,
    settings: Settings,
    _: list[Tensor],
    grad: Tensor,
    gradients: Gradients,
) -> None:
    _mask(launch, grad, gradients["grad_x"], inputs.rng, settings)


_thin = fused_function("dropout", (Inputs, Settings), _forward, _backward, reference.thin)


def thin(inputs: Inputs, settings: Settings) -> list[Tensor]:
    return (_thin if native.serves(inputs.x) else reference.thin)(inputs, settings)
