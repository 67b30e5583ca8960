"""A dataset of any size, with the benchmarks' questions and random features; runs on it."""

import json
import subprocess
import sys

import numpy as np

from benchmarks.workloads import FEATURE_SHIFT, WORDS, every_question
from vqafast.data.features.hdf5 import write_hdf5
from vqafast.data.prepare import prepare

_IMAGES_AT_ONCE = 256


def generate_dataset(folder, sizes, questions, images, test_questions=8):
    generator = np.random.default_rng(0)
    texts = [" ".join(f"w{id}" for id in row if id != WORDS) for row in every_question().tolist()]
    records = [
        {
            "question_id": index,
            "image": index % images,
            "question": texts[pick],
            "question_type": f"type {index % sizes.types}",
            "answer": f"w{index % sizes.answers}",
        }
        for index, pick in enumerate(
            generator.integers(len(texts), size=questions + test_questions)
        )
    ]
    train, test, features = (folder / name for name in ("train.json", "test.json", "features.h5"))
    train.write_text(json.dumps(records[:questions]))
    test.write_text(json.dumps(records[questions:]))
    shape = _IMAGES_AT_ONCE, sizes.regions, sizes.feature_width
    block = generator.normal(FEATURE_SHIFT, size=shape).clip(0).astype(np.float16)
    blocks = (block[: images - start] for start in range(0, images, _IMAGES_AT_ONCE))
    write_hdf5(features, [str(image) for image in range(images)], blocks, "random")
    prepare(train, test, features, folder / "dataset", min_answer_count=1)
    features.unlink()
    return folder / "dataset"


def train_on(dataset, run, *flags):
    """Runs the `train` command, and returns each epoch's timing."""
    command = [sys.executable, "-m", "vqafast", "train", dataset, "--out", run, *flags]
    subprocess.run(command, check=True)
    return json.loads((run / "timing.json").read_text())
