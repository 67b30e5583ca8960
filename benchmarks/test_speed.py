"""Each case in its three variants, which run in turn."""

import functools
import math

import pytest

from benchmarks.cases import CASES, OTHER_STEPS, VARIANTS
from benchmarks.measures import floor_seconds, footprint, take_turns
from benchmarks.runners import runner
from benchmarks.workloads import SIZES

# For the cases that would otherwise take minutes each on a CPU.
SHORT_SECONDS = 30


@functools.lru_cache(maxsize=1)
def measured(name, suffix):
    runners = {variant: runner(name, suffix, variant) for variant in VARIANTS}
    calls = {variant: one.timed for variant, one in runners.items()}
    is_short = name in OTHER_STEPS or suffix == "_large"
    durations = take_turns(calls, SHORT_SECONDS if is_short else math.inf)
    figures = {variant: {"durations": durations[variant]} for variant in VARIANTS}
    for variant in ("compiled", "vqafast"):
        figures[variant] |= footprint(runners[variant].uncaptured)._asdict()
    ours, traffic = figures["vqafast"], runners["vqafast"].traffic
    ours.update(least_bytes=traffic, floor_seconds=floor_seconds(ours["flops"], traffic))
    return figures


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("suffix", "name"),
    [(size, name) for size in SIZES for name in CASES if not size or name not in OTHER_STEPS],
    ids=lambda value: value.strip("_") or "paper",
)
def test_speed(record, name, suffix, variant):
    record(name + suffix, variant, **measured(name, suffix)[variant])
