"""RMLVQA's supervised contrastive term. Its work is one B x B product, so it has no fused form."""

import torch
from torch import Tensor

from vqafast.ops.checks import Checker, working_dtype
from vqafast.ops.vectors import unit


def supcon_loss(features: Tensor, labels: Tensor) -> Tensor:
    """log(sum of exp cos over pairs with unequal labels) - mean cos over pairs with equal labels.

    features [B, H], labels [B] -> scalar; 0 when all labels are equal.
    """
    check = Checker()
    check.floats("features", features, "BH")
    check.integers("labels", labels, "B")
    directions = unit(features.to(working_dtype(features)))
    cosines = (directions @ directions.T).to(directions.dtype)
    same = labels[:, None] == labels
    any_unequal = ~same.all()
    spread = torch.where(any_unequal, (cosines.exp() * ~same).sum(), 1.0).log()
    return (spread - (cosines * same).sum() / same.sum()) * any_unequal
