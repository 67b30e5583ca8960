"""The profiling job: where a training step spends its time."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import torch

from vqafast.data.batches import Rows
from vqafast.devices import choose_hardware
from vqafast.errors import VqaError
from vqafast.files import PathLike, refuse_to_overwrite, staged
from vqafast.stages import PREFIX, marking_stages, stage
from vqafast.training.graph import captured_if_possible
from vqafast.training.job import Job, set_up
from vqafast.training.step import Step, TrainingStep

STAGES = ("data", "question", "attention", "classifier", "heads", "loss", "optimizer")
MOST_STEPS = 1000
_WARM_UP_STEPS = 3
_BACKWARD_NODE = "autograd::engine::evaluate_function"


@dataclass(frozen=True)
class Profile:
    hardware: str
    stages: dict[str, tuple[float, float]]
    """Milliseconds a step, forward and backward. On a GPU they are its kernels' time."""
    step_milliseconds: float
    """A step as `train` runs it, by the wall clock and with no profiler."""


def profile(
    dataset: PathLike,
    method: str,
    *,
    steps: int = 10,
    trace: PathLike | None = None,
    nvtx_only: bool = False,
    config: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    fused: bool = True,
    **settings: Any,
) -> Profile:
    """Times `steps` steps of the method's last epoch, and writes a Perfetto trace to `trace`.

    nvtx_only=True marks the stages but leaves torch's profiler off, so that Nsight can attach.
    """
    if not 1 <= steps <= MOST_STEPS:
        raise VqaError(f"--steps must lie between 1 and {MOST_STEPS:,}, not {steps}")
    if trace is not None:
        if nvtx_only:
            raise VqaError("--trace needs torch's profiler, which --nvtx-only leaves off")
        refuse_to_overwrite(Path(trace))
    hardware = choose_hardware(device, precision)
    job = set_up(dataset, method, hardware, config=config, settings=settings, fused=fused)
    step = TrainingStep(job.model, hardware)
    milliseconds = 1000 * _wall_seconds(job, captured_if_possible(step), steps) / steps
    running = _warm_steps(job, step, steps)
    if nvtx_only:
        with marking_stages():
            _finish(job, running)
        return Profile(hardware.name, {}, milliseconds)
    with torch.profiler.profile() as profiler, marking_stages():
        _finish(job, running)
    if trace is not None:
        with staged(Path(trace)) as draft:
            profiler.export_chrome_trace(str(draft))
    times = _stage_microseconds(profiler.events() or [], hardware.device.type == "cuda")
    stages = {
        name: (times[name, 0] / 1000 / steps, times[name, 1] / 1000 / steps) for name in STAGES
    }
    return Profile(hardware.name, stages, milliseconds)


def _full_batches(job: Job) -> Iterator[Rows]:
    size = min(job.model.recipe.batch_size, len(job.rows))
    return (rows for rows in chain.from_iterable(map(job.batch_rows, count())) if len(rows) == size)


def _warm_steps(job: Job, step: Step, steps: int) -> Iterator[object]:
    """Warms up at once, and takes a step for each item drawn."""
    batches = list(islice(_full_batches(job), _WARM_UP_STEPS + steps))
    inputs = job.inputs(batches, job.shapes_for(step))
    step.start_epoch(job.model.recipe.epochs - 1)

    def take(_: object) -> object:
        with stage("data"):
            given = next(inputs)
        return step(*given)

    running = map(take, batches)
    _finish(job, islice(running, _WARM_UP_STEPS))
    return running


def _finish(job: Job, running: Iterator[object]) -> None:
    for _ in running:
        pass
    if job.hardware.device.type == "cuda":
        torch.cuda.synchronize(job.hardware.device)


def _wall_seconds(job: Job, step: Step, steps: int) -> float:
    running = _warm_steps(job, step, steps)
    started = time.perf_counter()
    _finish(job, running)
    return time.perf_counter() - started


def _stage_microseconds(events: Sequence[Any], on_gpu: bool) -> dict[tuple[str, int], float]:
    """By stage, and 0 for forward or 1 for backward.

    A node of the backward pass counts to the stage that made it, found by its sequence number.
    """
    on_host = [event for event in events if event.device_type.name == "CPU"]
    times: dict[tuple[str, int], float] = defaultdict(float)
    made_in: dict[int, str] = {}
    for event in sorted(on_host, key=lambda event: event.time_range.start):
        spent = event.device_time_total if on_gpu else event.cpu_time_total
        outer = _enclosing_stage(event)
        if event.name.startswith(PREFIX):
            times[event.name.removeprefix(PREFIX), 0] += spent
            times[outer, 0] -= spent
        elif event.name.startswith(_BACKWARD_NODE):
            times[made_in.get(event.sequence_nr, "optimizer"), 1] += spent
        elif event.sequence_nr >= 0 and outer in STAGES:
            made_in[event.sequence_nr] = outer
    return times


def _enclosing_stage(event: Any) -> str:
    while event := event.cpu_parent:
        if event.name.startswith(PREFIX):
            return event.name.removeprefix(PREFIX)
    return ""
