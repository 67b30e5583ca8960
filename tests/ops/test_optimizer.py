"""The fused optimizer takes the steps that torch's own does."""

import pytest
import torch

from tests.ops.helpers import DTYPES
from vqafast.ops import native
from vqafast.ops.optimizer import trial
from vqafast.ops.optimizer.fused import FusedOptimizer
from vqafast.ops.optimizer.interface import RULES, Matrix, Role, Settings
from vqafast.ops.optimizer.reference import ReferenceOptimizer

ADAMW = Settings("adamw", 0.1, 0.25, torch.bfloat16)


def leaves(backend, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, device=backend.device, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_role_follows_the_reference(backend, rule, dtype):
    assert trial.disagreement(rule, dtype, torch.device(backend.device)) is None


def test_many_parameters_of_which_some_sit_steps_out(backend, monkeypatch):
    monkeypatch.setattr(native, "MOST_ADDRESSES", 2)
    results = []
    for kind in (FusedOptimizer, ReferenceOptimizer):
        parameters = leaves(backend, (4097,), (3,), (2, 2), (), (5,))
        optimizer = kind(parameters, [], ADAMW)
        for step in range(4):
            optimizer.backward(sum(x.square().sum() for x in parameters[step % 3 : 4]))
            optimizer.step(0.1 / (1 + step))
        results.append(parameters)
    torch.testing.assert_close(*results)


def test_both_kinds_give_the_same_state(backend):
    states = []
    for kind in (FusedOptimizer, ReferenceOptimizer):
        parameters = leaves(backend, (3,), (2, 2), (5,))
        optimizer = kind(parameters, [], ADAMW._replace(dtype=torch.float16, growth_interval=2))
        for step in range(3):
            optimizer.backward(sum(x.square().sum() for x in parameters[: 1 + step % 2]))
            optimizer.step(0.1)
        states.append(optimizer.state())
    torch.testing.assert_close(*states, check_device=False)
    assert states[0].steps.tolist() == [3, 1, 0]


def test_a_long_run_does_not_drift():
    results = []
    for kind in (FusedOptimizer, ReferenceOptimizer):
        x = torch.linspace(-1, 1, 50, requires_grad=True)
        optimizer = kind([x], [], ADAMW)
        for _ in range(3000):
            optimizer.backward((x - 5).square().sum())
            optimizer.step(1e-3)
        results.append(x)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_nan_gradient_reaches_the_parameters(backend):
    first, second = leaves(backend, (3,), (3,))
    optimizer = FusedOptimizer([first, second], [], ADAMW)
    optimizer.backward(first.sum() * torch.nan + second.sum())
    optimizer.step(0.1)
    assert second.isnan().all()


def test_refresh_follows_changed_parameters(backend):
    direction, gain = leaves(backend, (4, 5), ())
    matrix = Matrix(direction, Role.WHOLE_DIRECTION, gain)
    optimizer = FusedOptimizer([direction, gain], [matrix], ADAMW)
    with torch.no_grad():
        direction.fill_(2.0), gain.fill_(20**0.5)
    optimizer.refresh()
    assert (optimizer.working[0] == 1).all()


def test_a_matrix_used_beside_its_working_copy_is_refused(backend):
    (weight,) = leaves(backend, (2, 2))
    optimizer = FusedOptimizer([weight], [Matrix(weight)], ADAMW)
    with pytest.raises(RuntimeError, match="also used outside"):
        optimizer.backward(optimizer.working[0].sum() + weight.square().sum())
