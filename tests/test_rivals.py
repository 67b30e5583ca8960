"""The benchmarks' rivals compute the same functions as we do."""

import pytest
import torch

from benchmarks.cases import CASES, RIVALS
from benchmarks.rivals import compiled
from benchmarks.runners import build, one_pass
from vqafast.devices import choose_hardware
from vqafast.nn import SkipThoughtsEncoder


def without_randomness(name, variant):
    hardware = choose_hardware("cpu", "fp32")
    case, input_sets = build(name, "_small", variant, hardware)
    for module in case.module.eval().modules():
        if hasattr(module, "noise"):
            module.noise = 0.0
    torch.manual_seed(1)
    return one_pass(case, hardware)(**input_sets[0])


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("name", CASES)
def test_same_outputs_and_gradients(name, rival):
    for theirs, ours in zip(
        without_randomness(name, rival), without_randomness(name, "vqafast"), strict=True
    ):
        assert (theirs - ours).norm() <= 1e-3 * ours.norm() + 1e-6


@pytest.mark.parametrize("rival", RIVALS.values(), ids=RIVALS)
def test_a_rivals_skip_thoughts_gru_keeps_six_masks(rival):
    """A weight's column gets no gradient where its gate's mask drops that column at every step."""
    encoder = SkipThoughtsEncoder(400, 400)
    rival.skip_thoughts_gru(encoder, torch.randn(1, 4, 400)).sum().backward()
    gradients = torch.cat([encoder.weight_ih.grad, encoder.weight_hh.grad])
    dropped = (gradients.view(6, 400, 400) == 0).all(1).float()
    assert dropped.mean(1).tolist() == pytest.approx([0.25] * 6, abs=0.07)
    assert (torch.corrcoef(dropped) - torch.eye(6)).abs().max() < 0.2


def test_the_compiled_rivals_dropout_is_dropout():
    kept = compiled.dropout(torch.ones(1000, 100), 0.2)
    assert kept.unique().tolist() == [0, 1.25]
    assert float(kept.mean()) == pytest.approx(1, abs=0.01)
