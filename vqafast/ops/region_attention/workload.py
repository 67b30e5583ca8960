"""What the CPU and Triton forms of region attention are handed, and what they fill."""

from typing import NamedTuple

from torch import Tensor


class Workload(NamedTuple):
    """Every tensor is contiguous, but for the rows of `features`."""

    features: Tensor
    """[N * K, D]."""
    probe: Tensor
    image_index: Tensor
    order: Tensor
    """[B]: the questions, sorted by image."""
    starts: Tensor
    """[N + 1]: image n has the questions order[starts[n]:starts[n + 1]]."""
    region_counts: Tensor | None
    rng: Tensor | None
    drop_below: int
    images: int
    regions: int
    hidden: int
    depth: int


class Outputs(NamedTuple):
    pooled: Tensor
    weights: Tensor
    projection: Tensor
    """[N * K, H], before the ReLU."""


class Slopes(NamedTuple):
    grad_projection: Tensor
    """May be the projection's own memory."""
    grad_probe: Tensor
    grad_bias_by_image: Tensor
