"""The definition of MSCD's read-out, in plain PyTorch."""

from torch import Tensor

from vqafast.ops.checks import in_working_dtype
from vqafast.ops.ensemble.interface import Inputs
from vqafast.ops.spherical.interface import EUCLID_TEMPERATURE
from vqafast.ops.vectors import unit


def scores(inputs: Inputs) -> Tensor:
    cosine, euclid_logits = in_working_dtype(inputs)
    return (unit(cosine).softmax(1) + (unit(euclid_logits) / EUCLID_TEMPERATURE).softmax(1)) / 2
