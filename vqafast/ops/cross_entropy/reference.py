"""The definition of each row's cross-entropy, in plain PyTorch."""

from torch import Tensor

from vqafast.ops.checks import in_working_dtype
from vqafast.ops.cross_entropy.interface import Inputs, Settings
from vqafast.ops.target import TargetParts


def losses(inputs: Inputs, _: Settings) -> list[Tensor]:
    logits, *target = in_working_dtype(inputs)
    ids, scores = TargetParts(*target).sparse(logits)
    return [-(scores * logits.log_softmax(1).gather(1, ids)).sum(1)]
