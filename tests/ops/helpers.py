import pytest
import torch

from vqafast import functional, reference
from vqafast.ops.trials import TRIALS, Draw, Sizes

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


def assert_accurate(trial, arguments, upstream=1.0):
    fault = trial.disagreement(functional, reference, arguments, upstream)
    assert fault is None, fault


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
