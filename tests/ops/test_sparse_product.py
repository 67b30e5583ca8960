"""The CPU's zero-skipping product, called directly so that every instruction set tests it."""

import pytest
import torch
import torch.nn.functional as F

from vqafast.ops import sparse_linear
from vqafast.ops.sparse_product import sparse_product


def multiplied(left, right, bias=None):
    out = torch.empty(len(left), right.shape[1])
    sparse_product(left, right, bias, out)
    return out


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("zeros", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 64, 128), (1100, 131, 2100), (70, 20_000, 65)])
def test_errs_no_more_than_torch(shape, zeros, transposed):
    height, depth, width = shape
    left = torch.randn(height, depth) * (torch.rand(height, depth) >= zeros)
    left = left.T.contiguous().T if transposed else left
    right, bias = torch.randn(depth, width), torch.randn(width)
    exact = torch.addmm(bias.double(), left.double(), right.double())
    ours, usual = multiplied(left, right, bias), torch.addmm(bias, left, right)
    assert (ours - exact).norm() <= 2 * (usual - exact).norm() + 2e-7 * exact.norm()


def test_nan_is_not_skipped():
    left = torch.zeros(2, 100)
    left[1, 77] = torch.nan
    out = multiplied(left, torch.randn(100, 5))
    assert out[0].eq(0).all() and out[1].isnan().all()


def test_tiling_does_not_change_a_bit(monkeypatch):
    left, right = torch.randn(600, 200).relu(), torch.randn(200, 300)
    few = multiplied(left, right)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    assert torch.equal(multiplied(left, right), few)


@pytest.mark.parametrize("second_derivative", [False, True])
def test_the_layer_is_a_linear_one(monkeypatch, second_derivative):
    monkeypatch.setattr(sparse_linear, "is_quicker", lambda _: True)
    given = torch.randn(sparse_linear.FEWEST_ROWS, 70).relu(), torch.randn(37, 70), torch.randn(37)
    upstream, results = torch.randn(37, len(given[0])).T, []
    for layer, dtype in [(sparse_linear.sparse_linear, torch.float32), (F.linear, torch.float64)]:
        leaves = [tensor.to(dtype).detach().requires_grad_() for tensor in given]
        out = layer(*leaves)
        assert ("Sparse" in out.grad_fn.name()) == (dtype == torch.float32)
        slopes = torch.autograd.grad(
            out, leaves, upstream.to(dtype), create_graph=second_derivative
        )
        if second_derivative:
            slopes = torch.autograd.grad(sum(x.square().sum() for x in slopes[:2]), leaves[:2])
        results.append([out, *slopes])
    for ours, exact in zip(*results, strict=True):
        assert (ours - exact).norm() <= 1e-6 * exact.norm()
