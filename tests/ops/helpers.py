import pytest
import torch

from vqafast import functional, reference
from vqafast.ops.trials import TRIALS, Draw, Sizes, in_float64

BY_NAME = {trial.function: trial for trial in TRIALS}
DTYPES = [torch.float32, torch.bfloat16, torch.float16]
every_op = pytest.mark.parametrize("trial", TRIALS, ids=BY_NAME)
every_differentiable_op = pytest.mark.parametrize(
    "trial", [pytest.param(trial, id=trial.function) for trial in TRIALS if trial.differentiable]
)


def draw(trial, backend, dtype=torch.float32, seed=0, **sizes):
    if backend.simulated and dtype == torch.bfloat16 and trial.function == "region_attention":
        pytest.skip("Triton's interpreter has no bf16 arithmetic")
    return trial.arguments(Draw(Sizes(**sizes), dtype, backend.device, seed))


def distance(actual, exact):
    return float((actual.double() - exact).norm())


def assert_accurate(trial, arguments, upstream=1.0):
    """The fused form errs at most twice as much against float64 as plain PyTorch does.

    PyTorch's error on a few numbers can be 0 by luck, so float32's own noise is added: 2e-6 of a
    result's size, or of a loss's unit scale where the result is a cancellation.
    """
    exact = trial.run(reference, in_float64(arguments), upstream)
    plain = trial.run(reference, arguments, upstream)
    fused = trial.run(functional, arguments, upstream)
    assert fused.keys() == exact.keys()
    for name, value in fused.items():
        assert (value.shape, value.dtype) == (plain[name].shape, plain[name].dtype), name
        assert value.isfinite().all(), name
        noise = 2e-6 * max(
            float(exact[name].norm()), abs(upstream) if name.startswith("grad") else 1
        )
        ours, theirs = distance(value, exact[name]), distance(plain[name], exact[name])
        assert ours <= 2 * theirs + noise, f"{name} errs by {ours:.2e}, PyTorch by {theirs:.2e}"
    return fused


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
