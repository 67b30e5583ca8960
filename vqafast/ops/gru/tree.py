"""The prefix tree of a batch of questions."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_NO_WORD = -1


class PrefixTree(NamedTuple):
    """Nodes are numbered level by level from the root, 0, and siblings are adjacent."""

    nodes: Tensor
    """[5, nodes]: a node's place in `words`, its parent, and the start and the end of its children;
    then all the nodes, sorted by word."""
    words: Tensor
    """[3, words]: a token, and the start and the end of its nodes in that sorted row."""
    leaves: Tensor
    """[B]: the node at which each question ends."""
    level_starts: tuple[int, ...]
    """Level l, the prefixes of l tokens, is the nodes level_starts[l] to level_starts[l + 1]."""

    @property
    def sizes(self) -> list[int]:
        """Of each level below the root, and last of `words`."""
        levels = [end - start for start, end in pairwise(self.level_starts[1:])]
        return [*levels, self.words.shape[1]]

    def to(self, device: torch.device) -> "PrefixTree":
        nodes, words, leaves = (part.to(device, non_blocking=True) for part in self[:3])
        return PrefixTree(nodes, words, leaves, self.level_starts)


def shared_tree(tokens: Tensor, capacities: Sequence[int] = ()) -> PrefixTree:
    """A node for each distinct prefix of tokens [B, L], which are on the CPU.

    Idle nodes and words bring the `sizes` up to `capacities`, so that most trees have one shape.
    No question passes through an idle node, and no parent counts it as a child.
    """
    order = _sorted_order(tokens)
    # A row for each level, the root's too, and a column for each question.
    spelled = F.pad(tokens[order].T, (0, 0, 1, 0))
    differs = (spelled[:, 1:] != spelled[:, :-1]).cumsum(0).clamp_max(1)
    places = F.pad(differs, (1, 0)).cumsum(1)
    sizes = [last + 1 for last in places[1:, -1].tolist()]
    starts = (0, *accumulate(map(max, sizes, capacities or sizes), initial=1))
    node = places + torch.tensor(starts[:-1])[:, None]
    parent, child = node[:-1].flatten(), node[1:].flatten()

    nodes = tokens.new_zeros(5, starts[-1])
    word, parents, first_child, end_child, by_word = nodes
    parents.scatter_(0, child, parent)
    first_child.scatter_reduce_(0, parent, child, "amin", include_self=False)
    end_child.scatter_reduce_(0, parent, child + 1, "amax")
    word.fill_(_NO_WORD).scatter_(0, child, spelled[1:].flatten())
    words = _group_by_word(word, by_word)
    if capacities:
        words = F.pad(words, (0, max(0, capacities[-1] - words.shape[1])))
    return PrefixTree(nodes, words, torch.empty_like(order).scatter_(0, order, node[-1]), starts)


def _sorted_order(tokens: Tensor) -> Tensor:
    """The questions in dictionary order, by stable sorts of several tokens at a time."""
    bits = max(1, int(tokens.max()).bit_length())
    order = torch.arange(len(tokens))
    for columns in reversed(tokens.split(63 // bits, 1)):
        keys = (columns << bits * torch.arange(columns.shape[1] - 1, -1, -1)).sum(1)
        order = order[keys[order].argsort(stable=True)]
    return order


def _group_by_word(word: Tensor, by_word: Tensor) -> Tensor:
    """Turns each node's token into its place in the `words` returned, and fills `by_word`."""
    tokens, order = word.sort(stable=True)
    distinct, places, counts = tokens.unique_consecutive(return_inverse=True, return_counts=True)
    word.scatter_(0, by_word.copy_(order), places)
    ends = counts.cumsum(0)
    words = torch.stack([distinct, ends - counts, ends])
    # The root and the idle nodes sorted first. They read token 0, and give it no gradient.
    words[:, 0] = 0
    return words


def unshared_tree(tokens: Tensor) -> PrefixTree:
    """A chain for each question. Its shape does not depend on the tokens, so none is read."""
    batch, length = tokens.shape
    node = torch.arange(1 + batch * length, device=tokens.device)
    first_child, end = torch.where(node == 0, 1, node + batch), torch.where(node == 0, 0, node + 1)
    return PrefixTree(
        torch.stack([node, (node - batch).clamp_min(0), first_child, node + batch + 1, node]),
        torch.stack([F.pad(tokens.T.flatten(), (1, 0)), node, end]),
        node[-batch:],
        (0, *(1 + batch * level for level in range(length + 1))),
    )
