"""A batch's words laid out step by step, without the pads."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from vqafast.ops.checks import can_look_at
from vqafast.ops.gru.tree import PrefixTree

PAD = 0


class Packing(NamedTuple):
    """As in a `PackedSequence`, each step holds the questions that reach it, longest first."""

    words: Tensor
    """[N]: the tokens of the first step, then those of the second, and so on."""
    places: Tensor
    """[B, steps]: where in `words` each question's words are, and -1 for its pads."""
    level_starts: tuple[int, ...]

    @property
    def step_sizes(self) -> list[int]:
        return [end - start for start, end in pairwise(self.level_starts)]

    @property
    def sizes(self) -> list[int]:
        """As a prefix tree's: of each level, and last of its table of words, which is empty."""
        return [*self.step_sizes, 0]


Plan = PrefixTree | Packing
"""What the loader works out ahead about a batch's tokens: some tensors, then `level_starts`."""
Planner = Callable[[Tensor, Sequence[int]], Plan]
"""From the tokens, and the `sizes` to pad the plan to."""


def pack(tokens: Tensor, capacities: Sequence[int] = ()) -> Packing:
    """tokens [B, L] are padded on the right. Where they cannot be looked at, the pads are kept.

    Pads bring the `sizes` up to `capacities`, so that most packings have one shape.
    """
    is_word = tokens != PAD
    counts = is_word.sum(0).tolist() if can_look_at(tokens) else [len(tokens)] * tokens.shape[1]
    sizes = list(map(max, counts, capacities or counts))
    starts = tuple(accumulate(sizes, initial=0))
    steps = sum(size > 0 for size in sizes)
    order = is_word.sum(1).argsort(descending=True, stable=True)
    rank, ranked = order.argsort(), tokens[order]
    places = torch.stack([rank + start for start in starts[:steps]], 1)
    return Packing(
        torch.cat([ranked[:size, step] for step, size in enumerate(sizes)]),
        places.masked_fill(~is_word[:, :steps], -1),
        starts,
    )
