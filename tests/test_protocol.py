"""Validation, seeds, logs, and what ties a result to its data."""

import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.samples import flat, loader_of, regions_of, run, tsv_line, write, write_tsv
from vqafast.checkpoint import load_checkpoint
from vqafast.data.dataset import Dataset
from vqafast.data.loader import BatchLoader
from vqafast.data.prepare import prepare
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import evaluate
from vqafast.evaluation.holdout import held_out_rows
from vqafast.training.train import train

SMALL = {"epochs": 2, "batch_size": 64, "hidden": 16, "embedding_width": 8}
VERSION_1 = Path(__file__).parent / "data/version1_runs"


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.fixture
def asked(monkeypatch):
    """The (split size, row) of each question that a loader is asked for."""
    seen, start = [], BatchLoader._start

    def noting(loader, rows, shapes):
        seen.extend((len(loader.split), row) for row in rows.tolist())
        return start(loader, rows, shapes)

    monkeypatch.setattr(BatchLoader, "_start", noting)
    return seen


def test_validation_is_whole_images(scenes):
    split = Dataset(scenes).split("train")
    held = held_out_rows(split, 0.1)
    assert 0.1 <= len(held) / len(split) < 0.12
    assert not set(split.image[held]) & set(np.delete(split.image, held))
    assert not len(held_out_rows(split, 0))


def test_held_out_answers_reach_neither_weights_nor_tables(scenes, tmp_path, monkeypatch):
    first = train(scenes, "mscd", tmp_path / "a", device="cpu", **SMALL)
    read_split = Dataset.split

    def relabelled(data, name):
        split = read_split(data, name)
        rows = held_out_rows(split, 0.05) if name == "train" else slice(None)
        split.answers[rows] = split.answers[rows][::-1].copy()
        return split

    monkeypatch.setattr(Dataset, "split", relabelled)
    train(scenes, "mscd", tmp_path / "b", device="cpu", **SMALL)
    a, b = (load_checkpoint(tmp_path / name)[0].state_dict() for name in "ab")
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert first.metrics["validation"]["overall"] == log_of(tmp_path / "a")[-1]["validation"]


def test_the_test_split_is_read_once_unless_asked_for(scenes, tmp_path, asked):
    size = len(Dataset(scenes).split("test"))
    once = train(scenes, "updn", tmp_path / "once", device="cpu", **SMALL)
    assert sorted(row for split, row in asked if split == size) == list(range(size))
    assert "test_each_epoch" not in log_of(tmp_path / "once")[0]
    each = train(scenes, "updn", tmp_path / "each", device="cpu", test_each_epoch=True, **SMALL)
    assert each.answers == once.answers
    assert log_of(tmp_path / "each")[-1]["test_each_epoch"] == each.metrics["test"]["overall"]
    assert each.metrics["provenance"]["config"]["test_each_epoch"]


def test_without_validation_every_question_trains(scenes, tmp_path, asked):
    flags = "--no-validation", "--reference", "--epochs", 1, "--set", "hidden=8"
    run("train", scenes, "--method", "updn", "--out", tmp_path, *flags)
    size = len(Dataset(scenes).split("train"))
    assert sorted(row for split, row in asked if split == size) == list(range(size))
    assert "validation" not in json.loads((tmp_path / "metrics.json").read_text())


def test_a_result_says_where_it_came_from(scenes, tmp_path):
    metrics = train(scenes, "dcce", tmp_path, seed=7, evaluator=2017, **SMALL).metrics
    config = metrics["provenance"]["config"]
    assert config == json.loads((tmp_path / "config.json").read_text())
    assert (config["seed"], config["recipe"]["hidden"], metrics["evaluator"]) == (7, 16, "2017")
    assert config["fingerprint"] == metrics["provenance"]["evaluated_on"]["fingerprint"] != ""
    assert torch.__version__.startswith(metrics["provenance"]["versions"]["torch"])


def test_seeds_give_mean_and_spread(scenes, tmp_path, capsys):
    command = "train", scenes, "--method", "updn", "--out", tmp_path, "--epochs", 1
    run(*command, "--set", "hidden=8", "--seeds", 3, 4)
    first = (tmp_path / "seed-3/metrics.json").stat().st_mtime_ns
    run(*command, "--set", "hidden=8", "--seeds", 3, 4, 5, "--resume")
    assert (tmp_path / "seed-3/metrics.json").stat().st_mtime_ns == first
    runs = [evaluate(tmp_path / f"seed-{seed}").metrics["test"]["overall"] for seed in (3, 4, 5)]
    mean, spread = round(statistics.mean(runs), 2), round(statistics.stdev(runs), 2)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["test"]["overall"] == {"mean": mean, "std": spread, "runs": runs}
    assert spread > 0 and f"{mean:.2f} ± {spread:.2f}" in capsys.readouterr().out


def test_tensorboard_has_what_the_log_has(scenes, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(scenes, "mscd", tmp_path, tensorboard=True, **SMALL)
    events, log = reader.EventAccumulator(str(tmp_path)).Reload(), log_of(tmp_path)
    for term in log[0]["losses"]:
        logged = {epoch["epoch"]: epoch["losses"][term] for epoch in log}
        assert {e.step: e.value for e in events.Scalars(f"loss/{term}")} == pytest.approx(logged)
    assert len(events.Scalars("speed/questions per second")) == 2


def test_deterministic_runs_repeat_exactly_on_any_device(scenes, tmp_path):
    for name in "ab":
        train(scenes, "mscd", tmp_path / name, deterministic=True, **SMALL)
    a, b = (load_checkpoint(tmp_path / name)[0].state_dict() for name in "ab")
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_run_knows_its_data(tmp_path):
    training = write(tmp_path / "a.json", [flat(n, answer=str(n % 2), image=n) for n in (1, 2)])
    features, other = write_tsv(tmp_path / "f.tsv", [1, 2]), tmp_path / "other.tsv"
    other.write_text("".join(tsv_line(key, regions_of(key + 9)) for key in (1, 2)))
    tests = [write(tmp_path / f"{n}.json", [flat(n, answer="1")]) for n in (8, 9)]
    prepare(training, tests[0], features, tmp_path / "data")
    train(tmp_path / "data", "updn", tmp_path / "run", **SMALL)

    prepare(training, tests[1], write_tsv(tmp_path / "more.tsv", [3, 2, 1]), tmp_path / "more")
    assert list(evaluate(tmp_path / "run", tmp_path / "more").answers) == [9]
    prepare(training, tests[0], other, tmp_path / "other")
    with pytest.raises(VqaError, match="other features for the training images 1, 2"):
        evaluate(tmp_path / "run", tmp_path / "other")
    with pytest.raises(VqaError, match="started with other data"):
        train(tmp_path / "other", "updn", tmp_path / "run", resume=True, **SMALL)
    shutil.rmtree(tmp_path / "data")
    shutil.copytree(tmp_path / "more", tmp_path / "data")
    with pytest.raises(VqaError, match="has changed since"):
        evaluate(tmp_path / "run")


@pytest.mark.parametrize("method", ["updn", "dcce", "mscd"])
def test_version_1_checkpoints_give_the_scores_that_they_gave(method):
    batch = loader_of(Dataset(VERSION_1 / "dataset")).batch(np.arange(4)).in_dtype(torch.float32)
    expected = json.loads((VERSION_1 / "scores.json").read_text())[method]
    model, _ = load_checkpoint(VERSION_1 / method)
    torch.testing.assert_close(model.scores(batch), torch.tensor(expected), rtol=1e-4, atol=1e-5)
    found = evaluate(VERSION_1 / method, VERSION_1 / "dataset", precision="fp32").metrics
    stored = json.loads((VERSION_1 / method / "metrics.json").read_text())
    assert {key: found[key] for key in stored} == stored
