"""`vqafast profile` and the stages' ranges."""

import json

import pytest

from tests.samples import fails, run
from vqafast import stages
from vqafast.methods import METHODS
from vqafast.training.profile import STAGES, profile

SMALL = {"batch_size": 32, "hidden": 16, "embedding_width": 8}


@pytest.mark.parametrize("method", METHODS)
def test_backward_is_counted_to_the_stage_that_made_it(scenes, method):
    found = profile(scenes, method, steps=2, **SMALL).stages
    for name in ("question", "attention", "classifier", "loss"):
        assert min(found[name]) > 0
    assert found["optimizer"][0] > 0
    assert found["data"][1] == 0


def test_the_command_prints_every_stage_and_writes_a_trace(scenes, tmp_path, capsys):
    command = ["profile", scenes, "--method", "mscd", "--steps", 2, "--batch-size", 8]
    run(*command, "--trace", tmp_path / "trace.json")
    first_words = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()}
    assert first_words >= set(STAGES)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event.get("name") for event in events} >= {stages.PREFIX + name for name in STAGES}
    assert "already exists" in fails(capsys, *command, "--trace", tmp_path / "trace.json")


def test_nvtx_ranges_are_made_only_on_request(scenes, monkeypatch):
    names, annotate = [], stages.nvtx.annotate
    monkeypatch.setattr(
        stages.nvtx, "annotate", lambda name, domain: names.append(name) or annotate(name)
    )
    assert not profile(scenes, "dcce", steps=1, nvtx_only=True, **SMALL).stages
    assert set(names) == {*STAGES, "backward"}
    assert names.count("optimizer") == 1
