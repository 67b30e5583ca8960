"""Inputs at the edges of the mathematics, and NaN."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch

from tests.ops.helpers import BY_NAME, DTYPES, assert_accurate, draw, every_op
from vqafast import functional, reference
from vqafast.ops import native
from vqafast.ops.trials import Draw, Sizes, in_float64


def changed(arguments, ending, change):
    return {
        name: change(value) if name.endswith(ending) else value for name, value in arguments.items()
    }


HARD = {
    "huge logits": lambda x: changed(x, ("logits", "anchor", "gate"), lambda t: 1e4 * t.sign()),
    "cosines at the poles": lambda x: changed(x, "cosine", torch.sign),
    "zero vectors": lambda x: changed(
        x, ("cosine", "logits", "negative", "features"), torch.zeros_like
    ),
    "empty tables": lambda x: changed(x, ("prior", "frequency", "seen"), torch.zeros_like),
    "certain priors": lambda x: changed(x, ("prior", "frequency"), lambda t: (t > 0).float()),
    "no known answer": lambda x: changed(
        x, "target", lambda _: torch.zeros_like(next(iter(x.values())))
    ),
    "one answer for all": lambda x: changed(
        x, "target", lambda _: torch.zeros_like(next(iter(x.values()))[:, 0]).long()
    ),
}


@every_op
@pytest.mark.parametrize("hardship", HARD)
def test_hard_inputs(trial, backend, hardship):
    arguments = HARD[hardship](draw(trial, backend))
    assert all(result.isfinite().all() for result in trial.run(functional, arguments).values())
    assert_accurate(trial, arguments)


@every_op
def test_nan_comes_out(trial, backend):
    clean = draw(trial, backend)
    for name in trial.differentiable or [next(iter(clean))]:
        spoiled = clean[name].clone()
        spoiled.view(-1, spoiled.shape[-1] if spoiled.dim() else 1)[:, :9] = torch.nan
        first = next(iter(trial.run(functional, clean | {name: spoiled}).values()))
        assert first.isnan().any(), name


@pytest.mark.parametrize("bias", [-40.0, 0.0, 15.0, 30.0, 60.0])
def test_read_out_ranks_as_float64_does(backend, bias):
    arguments = draw(BY_NAME["dcce_scores"], backend, answers=500)
    arguments["question_logits"] += bias
    exact = reference.dcce_scores(**in_float64(arguments))
    for forms in (functional, reference):
        scores = forms.dcce_scores(**arguments)
        assert torch.equal(scores.topk(10).indices, exact.topk(10).indices)
        torch.testing.assert_close(scores.double(), exact, rtol=2e-5, atol=0)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_16_bit_numbers_convert_as_in_torch(dtype):
    """With one region an image, attention's tail copies its features to `pooled`."""

    def copy(source, to):
        out = torch.empty_like(source, dtype=to)
        zero, index = torch.zeros(1, 1), torch.zeros(1, dtype=torch.long)
        native.launch(
            "AttentionForward",
            source.device,
            1,
            source.shape[1],
            features=source,
            pooled=out,
            depth=source.shape[1],
            projection=zero,
            probe=zero,
            weights=zero.clone(),
            order=index,
            image_index=index,
            region_counts=None,
            rng=None,
            drop_below=0,
            images=1,
            regions=1,
            hidden=1,
        )
        return out

    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)[None]
    wide = every.float()
    ties = wide[:, 1:] / 2 + wide[:, :-1] / 2
    awkward = torch.cat(
        [wide, ties, ties.nextafter(wide[:, 1:]), ties.nextafter(wide[:, :-1]), 1.0004 * wide], 1
    )
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(copy(every, torch.float32), wide, **exactly)
    torch.testing.assert_close(copy(awkward, dtype), awkward.to(dtype), **exactly)


def test_supcon_is_zero_without_an_unequal_pair():
    features = Draw(Sizes(), torch.float32, "cpu").logits().requires_grad_()
    loss = functional.supcon_loss(features, torch.zeros(5, dtype=torch.long))
    loss.backward()
    assert loss == 0 and not features.grad.any()


@pytest.mark.parametrize(("capability", "module"), [("default", "generic"), ("avx2", "avx2")])
def test_narrower_instruction_sets(capability, module):
    if capability == "avx2" and not torch.cpu.get_capabilities().get("avx2"):
        pytest.skip("this CPU has no AVX2")
    chosen = "cpu and (accuracy or widths or hard_inputs or nan or ranks or settings) or 16_bit"
    program = (
        "import pytest, sys; from vqafast.ops import native\n"
        f"assert native.cpu_module.__name__.endswith({module!r})\n"
        f"sys.exit(pytest.main(['-qx', {str(Path(__file__).parent)!r}, '-k', {chosen!r}]))"
    )
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def test_a_temporary_argument_outlives_its_launch(monkeypatch):
    watched, seen_alive = [], []

    def temporary():
        tensor = torch.zeros(1)
        watched.append(weakref.ref(tensor))
        return tensor

    monkeypatch.setitem(
        native.LAUNCHERS, "cpu", lambda *_: seen_alive.append(watched[0]() is not None)
    )
    native.launch("Any", torch.device("cpu"), 1, 1, given=temporary())
    assert seen_alive == [True]
