"""The GRU's prefix tree, with and without idle nodes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.helpers import assert_accurate, draw
from vqafast.ops.gru.tree import shared_tree
from vqafast.ops.trials import TRIALS

GRU = next(trial for trial in TRIALS if trial.function == "question_gru")


@given(
    batch=st.integers(1, 40),
    length=st.integers(1, 14),
    spacing=st.sampled_from([1, 5000, 2**40]),
    room=st.integers(0, 45),
)
def test_each_distinct_prefix_is_one_node(batch, length, spacing, room):
    tokens = torch.randint(3, (batch, length)) * spacing
    tight = shared_tree(tokens)
    prefixes = [len(tokens[:, : level + 1].unique(dim=0)) for level in range(length)]
    assert tight.sizes == [*prefixes, len(tokens.unique()) + 1]
    roomy = shared_tree(tokens, [room] * (length + 1))
    assert roomy.sizes == [max(room, size) for size in tight.sizes]
    for tree in (tight, roomy):
        node, (word, parent, first_child, end_child, _) = tree.leaves, tree.nodes
        for column in reversed(tokens.T):
            assert torch.equal(tree.words[0, word[node]], column)
            assert ((first_child[parent[node]] <= node) & (node < end_child[parent[node]])).all()
            node = parent[node]
        assert not node.any()
        assert (end_child - first_child).sum() == sum(prefixes)


@pytest.mark.parametrize("room", [2, 7])
def test_idle_nodes_change_no_result(backend, room):
    arguments = draw(GRU, backend)
    tree = shared_tree(arguments["tokens"].cpu(), [room] * 5)
    assert_accurate(GRU, arguments | {"tree": tree})
