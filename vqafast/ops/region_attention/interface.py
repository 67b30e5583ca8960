"""Signature, documentation and checks of `region_attention`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from vqafast.ops.checks import Checker, check_range, product_dtype, working_dtype
from vqafast.ops.dropout.interface import dropout_settings
from vqafast.ops.random import checked_rng


class Inputs(NamedTuple):
    features: Tensor
    proj_weight: Tensor
    proj_bias: Tensor
    probe: Tensor
    """[B, H]: query * score_weight, already scaled up for the dropout."""
    image_index: Tensor | None
    region_counts: Tensor | None
    rng: Tensor | None


@dataclass(frozen=True)
class RegionAttentionFunctions:
    compute: Callable[[Inputs, int], tuple[Tensor, Tensor]]
    """Takes the inputs and the draw below which a product is dropped."""

    def region_attention(
        self,
        features: Tensor,
        proj_weight: Tensor,
        proj_bias: Tensor,
        query: Tensor,
        score_weight: Tensor,
        *,
        image_index: Tensor | None = None,
        region_counts: Tensor | None = None,
        dropout: float = 0.0,
        rng: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Pools each question's image by softmax(score_weight . dropout(relu(proj(v)) * query)).

        features [N, K, D], proj_weight [H, D], proj_bias [H], query [B, H], score_weight [H]
        -> pooled [B, D], weights [B, K].

        image_index [B] says which image each question looks at (default: its own row); all N are
        projected, once each. region_counts [N] says how many of an image's K regions are real; the
        others get weight 0 and must be finite. rng is an int64 (seed, offset) for the dropout.

        The projection and `pooled` take autocast's dtype where it is on, else that of `features`.
        Scores and `weights` are at least float32.
        """
        drop_below, gain = dropout_settings("dropout", dropout)
        check = Checker()
        check.floats("features", features, "NKD")
        check.floats("proj_weight", proj_weight, "HD")
        check.floats("proj_bias", proj_bias, "H")
        check.floats("query", query, "NH" if image_index is None else "BH")
        check.floats("score_weight", score_weight, "H")
        if features.shape[1] == 0:
            raise ValueError("features must have at least one region an image")
        if image_index is not None:
            image_index = check.ids("image_index", image_index, "B", into="N")
        if region_counts is not None:
            region_counts = check.integers("region_counts", region_counts, "N")
            check_range("region_counts", region_counts, 1, features.shape[1])

        dtype, wide = product_dtype(features), working_dtype(features)
        inputs = Inputs(
            features.to(dtype),
            proj_weight.to(dtype),
            proj_bias.to(dtype),
            query.to(wide) * (score_weight.to(wide) * gain),
            image_index,
            region_counts,
            checked_rng(check, rng) if dropout else None,
        )
        return self.compute(inputs, drop_below)
