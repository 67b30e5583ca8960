import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", ["dcce_loss.py", "mscd_loss.py"])
def test_loss_examples_learn(monkeypatch, name):
    monkeypatch.syspath_prepend(EXAMPLES)
    assert runpy.run_path(f"{EXAMPLES}/{name}")["accuracy"] > 0.9


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
def test_attention_takes_the_research_state_dict():
    assert runpy.run_path(f"{EXAMPLES}/region_attention.py")["difference"] < 1e-5
