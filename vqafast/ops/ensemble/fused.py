"""MSCD's read-out on its row program."""

from torch import Tensor

from vqafast.ops import native
from vqafast.ops.ensemble import reference
from vqafast.ops.ensemble.interface import Inputs
from vqafast.ops.native import Launch
from vqafast.ops.operators import empty_floats, fused_read_out, wants_gradient


def _read_out(launch: Launch, inputs: Inputs, _: tuple[()]) -> list[Tensor]:
    cosine, euclid_logits = inputs
    batch, width = cosine.shape
    result = empty_floats(cosine, batch, width)
    launch(
        "MscdScores",
        cosine.device,
        batch,
        width,
        cosine=cosine,
        euclid_logits=euclid_logits,
        width=width,
        scores=result,
    )
    return [result]


_scores = fused_read_out("mscd_scores", (Inputs, tuple), _read_out)


def scores(inputs: Inputs) -> Tensor:
    if native.serves(inputs.cosine) and not wants_gradient(inputs):
        return _scores(inputs, ())
    return reference.scores(inputs)
