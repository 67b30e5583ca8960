"""The small layers that UpDn and its heads are made of, under the research code's keys."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vqafast.nn.fused_module import FusedModule
from vqafast.ops.vectors import unit


class WeightNormLinear(FusedModule):
    """A linear layer with W = g V / |V|, where the norm is over the whole matrix."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        start = nn.Linear(in_features, out_features)
        self.bias = start.bias
        self.weight_g = nn.Parameter(start.weight.detach().norm())
        self.weight_v = start.weight

    @property
    def weight(self) -> Tensor:
        return self.ops.weight_norm(self.weight_v, self.weight_g)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Dropout(FusedModule):
    """`nn.Dropout` for [B, H], redrawing its mask in backward."""

    def __init__(self, chance: float) -> None:
        super().__init__()
        self.chance = chance

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.dropout(x, self.chance) if self.training and self.chance else x


class FullyConnected(nn.Module):
    """A weight-normalised linear layer and a ReLU."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.main = nn.Sequential(WeightNormLinear(in_features, out_features), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x)


class CosineClassifier(nn.Module):
    """[B, in_features] -> [B, classes]: the cosine to one learned vector a class."""

    def __init__(self, in_features: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, in_features)))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(unit(x.to(self.weight.dtype)), unit(self.weight))
