"""Whole runs through `vqafast train`, on a generated dataset of VQA-CP v2's size."""

import shutil
import time

import pytest

from benchmarks.datasets import generate_dataset, train_on
from benchmarks.workloads import SIZES

VQA_CP = {"questions": 438_183, "test_questions": 219_928, "images": 123_287}
REHEARSAL = {"questions": 48, "test_questions": 16, "images": 24}
RUNS = {
    "mscd": ["--method", "mscd", "--epochs", "30"],
    "dcce_skip_thoughts": ["--method", "dcce", "--backbone", "skip-thoughts", "--epochs", "3"],
}

pytestmark = pytest.mark.usefixtures("gpu_or_rehearsal")


@pytest.fixture(scope="module")
def dataset(request, tmp_path_factory):
    """It takes 37 GB of disk while it is made."""
    folder = tmp_path_factory.mktemp("full")
    counts = REHEARSAL if request.config.getoption("rehearse") else VQA_CP
    yield generate_dataset(folder, SIZES[""], **counts)
    shutil.rmtree(folder)


@pytest.mark.parametrize("variant", RUNS)
def test_full_size(record, dataset, tmp_path, variant):
    run, started = tmp_path / "run", time.time()
    epochs = train_on(dataset, run, *RUNS[variant], "--no-validation")
    # A run writes config.json just before its first epoch, and timing.json just after its last.
    first, last = ((run / name).stat().st_mtime for name in ("config.json", "timing.json"))
    record(
        f"full_size_{variant}",
        "vqafast",
        [epoch["seconds"] for epoch in epochs],
        epochs=len(epochs),
        start_up_seconds=first - started,
        training_seconds=last - first,
        scoring_seconds=time.time() - last,
    )
