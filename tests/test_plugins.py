"""A method and a backbone from files outside the package."""

import json
import sys
from pathlib import Path

import pytest
import torch

from tests.samples import fails, run
from tests.test_resume import outcome, stop_before_epoch
from vqafast.checkpoint import read_checkpoint
from vqafast.devices import Hardware, choose_hardware
from vqafast.methods import METHODS
from vqafast.models import BACKBONES
from vqafast.plugins import load_plugin
from vqafast.training.graph import can_capture
from vqafast.training.job import set_up
from vqafast.training.step import TrainingStep
from vqafast.training.train import train

EXAMPLES = Path(__file__).parents[1] / "examples"
METHOD, BACKBONE = EXAMPLES / "own_method.py", EXAMPLES / "own_backbone.py"
SMALL = {"batch_size": 32, "hidden": 16, "embedding_width": 8, "device": "cpu"}
BUILT_IN = [(registry, dict(registry)) for registry in (METHODS, BACKBONES)]


def forget_plugins():
    for registry, entries in BUILT_IN:
        registry.clear()
        registry.update(entries)


@pytest.fixture(autouse=True)
def own_registries():
    yield
    forget_plugins()


def test_both_examples_through_the_commands(scenes, tmp_path, capsys):
    plugins, folder = ["--plugin", METHOD, "--plugin", BACKBONE], tmp_path / "run"
    run(
        *["train", scenes, "--method", "prior-offset", "--backbone", "bag", "--out", folder],
        *["--epochs", 10, "--set", "batch_size=32", "smoothing=0.1", "key_width=16", *plugins],
    )
    recipe = json.loads((folder / "config.json").read_text())["recipe"]
    assert (recipe["smoothing"], recipe["key_width"], recipe["hidden"]) == (0.1, 16, 256)
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["test"]["overall"] > metrics["baselines"]["mostFrequentAnswer"] + 10

    forget_plugins()
    run("report", folder, "--out", tmp_path / "report")
    assert "--plugin" in fails(capsys, "evaluate", folder)
    assert not any(name in METHODS or name in BACKBONES for name in ("prior-offset", "bag"))
    run(*plugins, "evaluate", folder, "--json")
    assert json.loads(capsys.readouterr().out) == metrics


@pytest.mark.parametrize(
    ("method", "backbone", "precision"),
    [("prior-offset", "glove", "bf16"), ("mscd", "bag", "bf16"), ("cfvqa", "bag", "fp32")],
)
def test_they_mix_with_the_built_in_ones_and_resume(scenes, tmp_path, method, backbone, precision):
    load_plugin(METHOD)
    load_plugin(BACKBONE)
    options = SMALL | {"epochs": 2, "backbone": backbone, "precision": precision}
    train(scenes, method, tmp_path / "unbroken", **options)
    stop_before_epoch(2, scenes, method, tmp_path / "run", **options)
    train(scenes, method, tmp_path / "run", resume=True, **options)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("method", "backbone", "expected"),
    [("dcce", "glove", True), ("prior-offset", "glove", False), ("dcce", "bag", False)],
)
def test_a_step_is_captured_only_on_a_promise(scenes, method, backbone, expected):
    load_plugin(METHOD)
    load_plugin(BACKBONE)
    job = set_up(
        scenes, method, choose_hardware("cpu"), settings={"backbone": backbone, "hidden": 8}
    )
    step = TrainingStep(job.model, job.hardware)
    step.hardware = Hardware(torch.device("cuda"), "bf16")
    assert can_capture(step) == expected


def test_the_manuals_method_joins_a_sweep(scenes, tmp_path):
    manual = (EXAMPLES.parent / "docs/api.md").read_text().split("## A method of your own")[1]
    plugin = tmp_path / "softmax.py"
    plugin.write_text(manual.split("```python")[1].split("```")[0])
    run(
        *["sweep", "methods", scenes, "--plugin", plugin, "--only", "updn", "--add", "softmax"],
        *["--out", tmp_path, "--epochs", 1, "--set", "hidden=16", "embedding_width=8"],
    )
    assert "test" in json.loads((tmp_path / "runs/softmax/seed-0/metrics.json").read_text())


def test_a_checkpoint_cannot_have_a_file_run(scenes, tmp_path, capsys, monkeypatch):
    plugin = tmp_path / "named.py"
    plugin.write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    train(scenes, "updn", tmp_path / "run", epochs=1, **SMALL)
    saved = read_checkpoint(tmp_path / "run")
    for name in (str(plugin), "named", "named.Method"):
        saved.header.recipe["backbone"] = name
        saved.write()
        assert "unknown backbone" in fails(capsys, "evaluate", tmp_path / "run")
    assert "named" not in sys.modules


def test_faults_of_a_plugin_are_named(tmp_path, capsys):
    plugin = tmp_path / "ssl.py"
    assert "not a .py file" in fails(capsys, "doctor", "--plugin", plugin)
    plugin.write_text(METHOD.read_text().replace('("prior-offset")', '("dcce")'))
    assert "'dcce' is taken" in fails(capsys, "doctor", "--plugin", plugin)
