"""The definition of region attention, in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vqafast.ops.random import draws
from vqafast.ops.region_attention.interface import Inputs


def attend(inputs: Inputs, drop_below: int) -> tuple[Tensor, Tensor]:
    features, proj_weight, proj_bias, probe, image_index, region_counts, rng = inputs
    if image_index is None:
        image_index = torch.arange(len(features), device=features.device)
    projection = F.linear(features, proj_weight, proj_bias).relu().to(probe.dtype)
    products = projection.index_select(0, image_index) * probe[:, None]
    batch, regions, hidden = products.shape
    if rng is not None:
        products = products * (draws(rng, batch * regions, hidden) >= drop_below).view_as(products)
    scores = products.sum(2)
    if region_counts is not None:
        padding = torch.arange(regions, device=scores.device) >= region_counts[image_index, None]
        scores = scores.masked_fill(padding, -torch.inf)
    weights = scores.softmax(1)
    pooled = (weights[:, :, None] * features.to(probe.dtype).index_select(0, image_index)).sum(1)
    return pooled.to(features.dtype), weights
