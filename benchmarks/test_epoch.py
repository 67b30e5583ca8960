"""An epoch through the `train` command, beside as many steps on inputs that are ready."""

import itertools
import shutil
import statistics

import pytest

from benchmarks.cases import sizes_of
from benchmarks.datasets import generate_dataset, train_on
from benchmarks.measures import take_turns
from benchmarks.workloads import SIZES
from vqafast.devices import choose_hardware
from vqafast.training.graph import captured_if_possible
from vqafast.training.job import set_up
from vqafast.training.step import TrainingStep

QUESTIONS = {"cpu": 10_240, "cuda": 204_800}
IMAGES = 4096


@pytest.fixture(scope="module", params=SIZES, ids=lambda suffix: suffix.strip("_") or "paper")
def sized_dataset(request, tmp_path_factory):
    rehearse = request.config.getoption("rehearse")
    questions = 64 if rehearse else QUESTIONS[choose_hardware().device.type]
    folder = tmp_path_factory.mktemp("epoch")
    yield request.param, generate_dataset(folder, SIZES[request.param], questions, IMAGES)
    shutil.rmtree(folder)


def step_seconds(dataset, method, config):
    job = set_up(dataset, method, choose_hardware(), config=config, settings={})
    step = captured_if_possible(TrainingStep(job.model, job.hardware))
    step.start_epoch(job.model.recipe.epochs - 1)
    shapes = job.shapes_for(step)
    inputs = job.inputs(job.batch_rows(0)[:6], shapes)
    turns = itertools.cycle(
        [(batch.in_dtype(job.hardware.dtype), labels) for batch, labels in inputs]
    )
    return statistics.median(take_turns({"step": lambda: step(*next(turns))})["step"])


@pytest.mark.parametrize("method", ["dcce", "mscd"])
def test_epoch(record, sized_dataset, tmp_path, method):
    suffix, dataset = sized_dataset
    sizes, config = sizes_of(method, suffix), tmp_path / "recipe.toml"
    config.write_text(f"epochs = 3\nbatch_size = {sizes.batch}\nhidden = {sizes.hidden}")
    # The first epoch warms up, and has no counterexamples.
    epochs = train_on(dataset, tmp_path / "run", "--method", method, "--config", config)[1:]
    record(
        f"epoch_{method}{suffix}",
        "vqafast",
        [epoch["seconds"] for epoch in epochs],
        steps=epochs[0]["steps"],
        step_seconds=step_seconds(dataset, method, config),
        seconds_waiting=statistics.mean(epoch["seconds_waiting_for_data"] for epoch in epochs),
    )
