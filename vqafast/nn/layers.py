"""The small layers that UpDn and its heads are made of, under the research code's keys."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from vqafast.nn.fused_module import FusedModule
from vqafast.nn.matrices import MatrixModule
from vqafast.ops.linear import linear
from vqafast.ops.optimizer.interface import Matrix, Role
from vqafast.ops.sparse_linear import sparse_linear
from vqafast.ops.vectors import unit


class Linear(nn.Linear, MatrixModule):
    """`nn.Linear`, at full speed on a GPU whatever its widths."""

    def matrices(self) -> dict[str, Matrix]:
        return {"weight": Matrix(self.weight)}

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.working.get("weight", self.weight), self.bias)


class WeightNormLinear(MatrixModule):
    """A linear layer with W = g V / |V|, where the norm is over the whole matrix."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        start = nn.Linear(in_features, out_features)
        self.bias = start.bias
        self.weight_g = nn.Parameter(start.weight.detach().norm())
        self.weight_v = start.weight

    def matrices(self) -> dict[str, Matrix]:
        return {"weight": Matrix(self.weight_v, Role.WHOLE_DIRECTION, self.weight_g)}

    @property
    def weight(self) -> Tensor:
        if self.working:
            return self.working["weight"]
        return self.ops.weight_norm(self.weight_v, self.weight_g)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class AnswerLayer(WeightNormLinear):
    """A classifier's last layer, whose input comes from a ReLU and a dropout."""

    def forward(self, x: Tensor) -> Tensor:
        return (sparse_linear if self.fused else linear)(x, self.weight, self.bias)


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


def mlp(*widths: int) -> nn.Sequential:
    """Plain linear layers through these widths, with a ReLU between each two."""
    layers = [layer for pair in pairwise(widths) for layer in (Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class CosineClassifier(MatrixModule):
    """[B, in_features] -> [B, classes]: the cosine to one learned vector a class."""

    def __init__(self, in_features: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, in_features)))

    def matrices(self) -> dict[str, Matrix]:
        return {"weight": Matrix(self.weight, Role.ROW_DIRECTIONS)}

    def forward(self, x: Tensor) -> Tensor:
        directions = self.working["weight"] if self.working else unit(self.weight)
        return linear(unit(x.to(self.weight.dtype)), directions)
