"""Time, memory and arithmetic of a call, and the most that this machine can do."""

import functools
import math
import time
from contextlib import contextmanager
from itertools import accumulate, takewhile
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

from vqafast.devices import choose_hardware
from vqafast.ops import native

SECONDS_A_VARIANT = 1.5
LEAST_TURNS = 7
# A turn of a quick call is a burst of this long, so that its own code is warm for most of it.
_TURN_SECONDS = 0.05


def seconds_of(call):
    started = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def take_turns(calls, most_seconds=math.inf):
    """Each call's durations. They run in turn, so that a drifting machine treats them alike.

    If the usual turns would take longer than `most_seconds`, the first three are all there is.
    """
    first = [{name: seconds_of(call) for name, call in calls.items()} for _ in range(2)]
    if LEAST_TURNS * sum(first[-1].values()) > most_seconds:
        return {name: [turn[name] for turn in first] + [seconds_of(calls[name])] for name in calls}
    usual = {name: min(turn[name] for turn in first) for name in calls}
    longest = max(_TURN_SECONDS, *usual.values())
    durations = {name: [] for name in calls}
    for _ in range(max(LEAST_TURNS, int(SECONDS_A_VARIANT / longest))):
        for name, call in calls.items():
            burst = max(1, int(_TURN_SECONDS / usual[name]))
            durations[name] += [seconds_of(call) for _ in range(burst)]
    return durations


@contextmanager
def own_products():
    """Collects the FLOPs of the products that our kernels take, which the profiler cannot see."""
    flops, launch = [], native.LAUNCHERS["cpu"]

    def counted_launch(program, *rest):
        if program == "SparseProduct":
            left, width = rest[-1]["left"].numpy(force=True), rest[-1]["width"]
            flops.append(2 * int(np.count_nonzero(left)) * width)
        launch(program, *rest)

    def counted_forward(work, *rest):
        flops.append(2 * work.features.numel() * work.hidden)
        forward(work, *rest)

    counting = mock.patch.dict(native.LAUNCHERS, cpu=counted_launch)
    if choose_hardware().device.type == "cuda":
        forward = resolve_name(name := "vqafast.ops.region_attention.triton_launch.forward")
        counting = mock.patch(name, counted_forward)
    with counting:
        yield flops


class Footprint(NamedTuple):
    peak_bytes: int
    """The most that the call holds at once beyond what it found."""
    activation_bytes: int
    """The same up to the start of backward, and so without the parameters' gradients."""
    flops: int
    """Of its matrix products."""
    launches: int
    """Of GPU kernels."""


def footprint(call):
    with (
        own_products() as own,
        torch.profiler.profile(profile_memory=True, with_flops=True) as profiler,
    ):
        seconds_of(call)
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    device = choose_hardware().device.type.upper()

    def peak(span):
        memory = (e for e in span if e.name() == "[memory]" and e.device_type().name == device)
        return max(accumulate((event.nbytes() for event in memory), initial=0))

    forward = takewhile(lambda event: not event.name().startswith("autograd::engine"), events)
    return Footprint(
        peak(events),
        peak(forward),
        sum([event.flops() for event in events if event.name().endswith("mm")] + own),
        sum(e.device_type().name == "CUDA" and e.name() != "[memory]" for e in events),
    )


@functools.cache
def machine_limits():
    """FLOP/s of a large matrix product, and bytes/s of a pass over far more than the caches."""
    hardware = choose_hardware()
    side = 8192 if hardware.device.type == "cuda" else 2048
    matrix = torch.randn(side, side, dtype=hardware.dtype, device=hardware.device)
    numbers = torch.ones(1 << 28, device=hardware.device)
    durations = take_turns({"product": lambda: matrix @ matrix.T, "pass": numbers.neg_})
    return {
        "flops_per_second": 2 * side**3 / min(durations["product"]),
        "bytes_per_second": 2 * numbers.nbytes / min(durations["pass"]),
    }


def floor_seconds(flops, traffic):
    """Products and passes over memory are separate kernels, so their times add."""
    limits = machine_limits()
    return flops / limits["flops_per_second"] + traffic / limits["bytes_per_second"]
