"""Nothing is lost: stopped runs go on to the same weights, and folders are not shared."""

import errno
import json
import multiprocessing
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.samples import fails, run
from vqafast.checkpoint import read_checkpoint
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import evaluate
from vqafast.methods import METHODS
from vqafast.training import loop
from vqafast.training.train import train

SMALL = {"epochs": 5, "batch_size": 64, "hidden": 16, "embedding_width": 8, "device": "cpu"}
FLAGS = "--device", "cpu", "--batch-size", "64", "--set", "hidden=16", "embedding_width=8"


def outcome(folder):
    weights = load_file(folder / "checkpoint.safetensors")
    log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    return (
        {key: tensor.numpy().tobytes() for key, tensor in weights.items()},
        [(epoch["epoch"], epoch["losses"], epoch["validation"]) for epoch in log],
        [(folder / name).read_text() for name in ("metrics.json", "results.json", "losses.json")],
        sorted(path.name for path in folder.iterdir() if path.name != ".lock"),
    )


def before_epoch(monkeypatch, number, act):
    seed_epoch = loop.seed_epoch

    def hooked(seed, epoch, rank):
        if epoch + 1 == number:
            act()
        seed_epoch(seed, epoch, rank)

    monkeypatch.setattr(loop, "seed_epoch", hooked)


def interrupt():
    raise KeyboardInterrupt


def stop_before_epoch(number, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_epoch(patch, number, interrupt)
        train(*arguments, **options)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in METHODS),
        ("mscd", {"precision": "fp16"}),
        ("mscd", {"precision": "fp16", "fused": False}),
        ("updn", {"precision": "fp32", "fused": False}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(scenes, tmp_path, capsys, method, options):
    options = SMALL | {"epochs": 3} | options
    train(scenes, method, tmp_path / "unbroken", **options)
    stop_before_epoch(3, scenes, method, tmp_path / "run", **options)
    train(scenes, method, tmp_path / "run", resume=True, **options)
    assert "resuming at epoch 3" in capsys.readouterr().err
    assert outcome(tmp_path / "run") == outcome(tmp_path / "unbroken")


@pytest.mark.parametrize("fused", [True, False])
def test_either_optimizer_goes_on_from_the_others_state(scenes, tmp_path, fused):
    options = SMALL | {"precision": "fp32"}
    train(scenes, "dcce", tmp_path / "unbroken", **options)
    stop_before_epoch(3, scenes, "dcce", tmp_path / "run", fused=fused, **options)
    train(scenes, "dcce", tmp_path / "run", resume=True, fused=not fused, **options)
    weights = (read_checkpoint(tmp_path / name).tensors for name in ("run", "unbroken"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_sigkill_at_twenty_random_moments(scenes, tmp_path):
    # Forking from a process that has its imports keeps each start quick.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["vqafast.training.train", "torch._dynamo"])

    def start(folder):
        options = SMALL | {"resume": True}
        process = context.Process(target=train, args=(scenes, "mscd", folder), kwargs=options)
        process.start()
        while not folder.exists() and process.is_alive():
            time.sleep(0.001)
        return process, time.perf_counter()

    process, started = start(tmp_path / "unbroken")
    process.join()
    duration, expected = time.perf_counter() - started, outcome(tmp_path / "unbroken")
    moments, kills = random.Random(0), 0
    for attempt in range(100):
        folder = tmp_path / str(attempt)
        process, _ = start(folder)
        time.sleep(moments.uniform(0, duration))
        process.kill()
        process.join()
        kills += not (folder / "metrics.json").exists()
        train(scenes, "mscd", folder, resume=True, **SMALL)
        assert outcome(folder) == expected
        if kills == 20:
            break
    assert kills == 20


def test_a_disk_that_fills_at_any_write(scenes, tmp_path):
    options = SMALL | {"epochs": 3}
    train(scenes, "dcce", tmp_path / "unbroken", **options)
    write_bytes, failures = Path.write_bytes, 0
    for room in range(12):
        folder, writes = tmp_path / str(room), iter(range(room))

        def filling(path, contents, writes=writes):
            if next(writes, None) is None:
                write_bytes(path, contents[: len(contents) // 2])
                raise OSError(errno.ENOSPC, "No space left on device")
            return write_bytes(path, contents)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "write_bytes", filling)
            try:
                train(scenes, "dcce", folder, **options)
            except (VqaError, OSError) as error:
                assert "No space left" in str(error)
                failures += 1
        train(scenes, "dcce", folder, resume=True, **options)
        assert outcome(folder) == outcome(tmp_path / "unbroken")
    assert 8 <= failures < 12


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_last_epoch_and_one_folder_has_one_writer(
    scenes, tmp_path, capsys, stop
):
    command = ["train", scenes, "--method", "updn", "--out", tmp_path, "--epochs", "9999", *FLAGS]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        [sys.executable, "-m", "vqafast", *command],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore,
    ) as job:
        try:
            next(line for line in job.stderr if line.startswith("Epoch 2/"))
            for flag in ("--resume", "--overwrite"):
                assert "being written by another run" in fails(capsys, *command, flag)
        finally:
            job.send_signal(stop)
        rest = job.stderr.read()
    assert job.returncode == 128 + stop
    assert "Traceback" not in rest and "--resume goes on" in rest
    assert len(read_checkpoint(tmp_path).progress.epochs) >= 2
    assert "continue it with --resume" in fails(capsys, *command)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(scenes, tmp_path, monkeypatch):
    def poison():
        monkeypatch.setattr("vqafast.methods.dcce.DCCERecipe.rate_at", lambda *_: 1e30)

    before_epoch(monkeypatch, 3, poison)
    with pytest.raises(VqaError, match=r"not finite at epoch 3, step \d+ \(total = nan, \w+ = "):
        train(scenes, "dcce", tmp_path, **SMALL)
    assert evaluate(tmp_path).metrics["provenance"]["unfinished_at_epoch"] == 2
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 6}, "epochs = 5, not 6"),
        ({"seed": 1}, "seed = 0, not 1"),
        ({"validation": 0}, "validation = 0.05, not 0.0"),
        ({"method": "dcce"}, "--method updn"),
    ],
)
def test_resuming_with_other_settings_is_refused(scenes, tmp_path, change, message):
    given = {"dataset": scenes, "method": "updn", "out": tmp_path, **SMALL}
    stop_before_epoch(2, **given)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(VqaError, match=message):
        train(**given | change, resume=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_overwrite_replaces_a_finished_run(scenes, tmp_path, capsys):
    command = ["train", scenes, "--method", "updn", "--out", tmp_path, *FLAGS, "--epochs"]
    run(*command, 2)
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert "already exists" in fails(capsys, *command, 2)
    run(*command, 2, "--resume")
    assert "epochs" in fails(capsys, *command, 0, "--overwrite")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before
    run(*command, 1, "--overwrite")
    assert len(outcome(tmp_path)[1]) == 1 and (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_another_programs_folder_is_left_alone(scenes, tmp_path, flag):
    (tmp_path / "config.json").write_text('{"theirs": 1}')
    with pytest.raises(VqaError, match="is not a run"):
        train(scenes, "updn", tmp_path, **SMALL, **{flag: True})
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]
