"""Directions of vectors, defined at zero too."""

from torch import Tensor

SHORTEST_LENGTH = 1e-8


def unit(vectors: Tensor) -> Tensor:
    """Rows scaled to length 1; a row shorter than SHORTEST_LENGTH counts as that long."""
    return vectors * vectors.square().sum(-1, keepdim=True).clamp_min(SHORTEST_LENGTH**2).rsqrt()
