"""The prefix tree of a batch of questions."""

from typing import NamedTuple

import torch
from torch import Tensor


class PrefixTree(NamedTuple):
    """Nodes are numbered level by level from the root, 0, and siblings are adjacent."""

    words: Tensor
    parents: Tensor
    leaves: Tensor
    """[B]: the node at which each question ends."""
    level_starts: list[int]
    """Level l, the prefixes of l tokens, is the nodes level_starts[l] to level_starts[l + 1]."""

    def to(self, device: torch.device) -> "PrefixTree":
        words, parents, leaves = (part.to(device, non_blocking=True) for part in self[:3])
        return PrefixTree(words, parents, leaves, self.level_starts)


def shared_tree(tokens: Tensor, vocabulary_size: int) -> PrefixTree:
    """A node for each distinct prefix."""
    nodes = tokens.new_zeros(len(tokens))
    keys, starts = [nodes[:1]], [0, 1]
    for column in tokens.T:
        distinct, places = (nodes * vocabulary_size + column).unique(return_inverse=True)
        nodes = starts[-1] + places
        keys.append(distinct)
        starts.append(starts[-1] + len(distinct))
    every_key = torch.cat(keys)
    return PrefixTree(every_key % vocabulary_size, every_key // vocabulary_size, nodes, starts)


def unshared_tree(tokens: Tensor) -> PrefixTree:
    """A chain for each question. Its shape does not depend on the tokens, so none is read."""
    batch, length = tokens.shape
    nodes = torch.arange(1 + batch * length, device=tokens.device)
    words = torch.cat([tokens.new_zeros(1), tokens.T.flatten()])
    starts = [0, *(1 + batch * level for level in range(length + 1))]
    return PrefixTree(words, (nodes - batch).clamp_min(0), nodes[-batch:], starts)
