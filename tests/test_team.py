"""Two gloo processes under torchrun train and score as one does."""

import json
import os
import subprocess
import sys

import pytest
import torch

from tests.test_resume import outcome
from vqafast.checkpoint import read_checkpoint
from vqafast.evaluation.evaluate import Evaluation, evaluate
from vqafast.training.train import train

SMALL = {"epochs": 2, "batch_size": 64, "hidden": 16, "embedding_width": 8, "device": "cpu"}
# Plain Adam would hide a wrong scale of the gradient; its weight decay and clipping do not.
WITHOUT_DROPOUT = SMALL | {
    "attention_dropout": 0.0,
    "classifier_dropout": 0.0,
    "precision": "fp32",
    "weight_decay": 0.1,
    "gradient_clip": 1e6,
    "validation": 0,
}
UNEVEN = {"even": 64, "odd": 7, "one left over": 239}


@pytest.fixture(scope="module")
def team(scenes, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("team")
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"
    done = subprocess.run(
        [
            sys.executable,
            *launcher,
            "--local-addr=127.0.0.1",
            "-m",
            "tests.team_member",
            scenes,
            folder,
        ],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    (folder / "stdout").write_text(done.stdout)
    return folder


@pytest.mark.parametrize("name", [*UNEVEN, "reference", "captured"])
def test_two_processes_take_the_steps_of_one(scenes, team, tmp_path, name):
    options = WITHOUT_DROPOUT | {"batch_size": UNEVEN.get(name, 64)}
    alone = train(scenes, "updn", tmp_path, **options)
    weights = (read_checkpoint(folder).tensors for folder in (team / name, tmp_path))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)
    assert Evaluation.read(team / name).answers == alone.answers


def test_a_team_resumes(team):
    assert outcome(team / "resumed") == outcome(team / "unbroken")


def test_a_team_counts_each_question_once_and_prints_once(team):
    printed, alone = (
        json.loads((team / "stdout").read_text()),
        evaluate(team / "resumed", device="cpu"),
    )
    assert printed == alone.metrics == Evaluation.read(team / "resumed").metrics


@pytest.mark.parametrize("rank", [0, 1])
def test_a_fault_reaches_every_process(team, rank):
    assert "already exists" in (team / f"resumed-{rank}.txt").read_text()
    assert "different data or settings" in (team / f"different-{rank}.txt").read_text()
