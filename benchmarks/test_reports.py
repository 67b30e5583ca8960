"""`report` and `predict` as commands, on as many questions as VQA-CP v2 has.

The questions and answers are real ones, drawn again and again. The features and the model are tiny,
so `predict` is timed without its network, which is the `evaluate` case of test_speed.py.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from vqafast.data.dataset import Dataset
from vqafast.data.features.hdf5 import write_hdf5
from vqafast.data.prepare import prepare
from vqafast.data.questions import read_examples
from vqafast.evaluation.evaluate import Evaluation
from vqafast.evaluation.metric import Scorer
from vqafast.training.train import train

QUESTIONS, IMAGES = {"train": 438_183, "test": 219_928}, 123_287
ROWS, SEEDS = 11, 3


def write_dataset(folder):
    sample = Path(os.environ["VQAFAST_TEST_DATA"], "data/vqa2_sample")
    examples, random = read_examples(sorted(sample.iterdir())), np.random.default_rng(0)
    first = 0
    for split, count in QUESTIONS.items():
        drawn = [examples[at] for at in random.integers(len(examples), size=count)]
        questions = [
            {"question_id": key, "image_id": key % IMAGES, "question": one.question.text}
            for key, one in enumerate(drawn, first)
        ]
        annotations = [
            {
                "question_id": key,
                "question_type": one.annotation.question_type,
                "answer_type": one.annotation.answer_type,
                "answers": one.annotation.answers,
            }
            for key, one in enumerate(drawn, first)
        ]
        (folder / f"{split}_questions.json").write_text(json.dumps(questions))
        (folder / f"{split}_annotations.json").write_text(json.dumps(annotations))
        first += count
    features = [(1 + random.random((IMAGES, 2, 8))).astype(np.float16)]
    write_hdf5(folder / "features.h5", list(map(str, range(IMAGES))), features, "random")
    files = (sorted(folder.glob(f"{split}_*.json")) for split in QUESTIONS)
    prepare(*files, folder / "features.h5", folder / "dataset")


def write_runs(folder):
    """One trained run, and copies of it that each take some answers from the humans."""
    settings = {"epochs": 1, "hidden": 16, "embedding_width": 8, "learning_rate": 0.02}
    trained = train(folder / "dataset", "updn", folder / "trained", **settings)
    references, random = Dataset(folder / "dataset").references("test"), np.random.default_rng(0)
    humans = np.array(references.answer_texts, object)[references.answers[:, 0]]
    own, scorer = np.array(list(trained.answers.values()), object), Scorer(references)
    for row, seed in np.ndindex(ROWS, SEEDS):
        answers = np.where(random.random(len(own)) < 0.04 * row, humans, own).tolist()
        run = shutil.copytree(folder / "trained", folder / f"runs/row-{row}/seed-{seed}")
        metrics = trained.metrics | {"test": scorer.accuracy(answers)}
        Evaluation(metrics, dict(zip(trained.answers, answers, strict=True))).write(run)


def time_commands(folder):
    """Each command's seconds and its peak memory in MB."""
    runs, out = folder / "runs", folder / "out"
    asking = "predict", folder / "trained", "--questions", folder / "test_questions.json"
    commands = {
        "report, 3 runs": ("report", *(runs / f"row-{row}/seed-0" for row in range(3))),
        f"report, {ROWS * SEEDS} runs": ("report", runs),
        "predict": (*asking, "--features", folder / "dataset"),
    }
    shutil.rmtree(out, ignore_errors=True)
    for name, command in commands.items():
        started = time.perf_counter()
        arguments = [sys.executable, "-m", "vqafast", *command, "--out", out / name]
        child = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        yield name, time.perf_counter() - started, usage.ru_maxrss / 1000


@pytest.mark.skipif("VQAFAST_TEST_DATA" not in os.environ, reason="VQAFAST_TEST_DATA is not set")
def test_reports(tmp_path, capsys):
    write_dataset(tmp_path)
    write_runs(tmp_path)
    for name, seconds, megabytes in time_commands(tmp_path):
        with capsys.disabled():
            print(f"\n{name}: {seconds:.1f} s, {megabytes:,.0f} MB")
