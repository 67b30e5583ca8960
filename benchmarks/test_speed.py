"""Each case in its three variants, which run in turn."""

import functools

import pytest

from benchmarks.cases import CASES, VARIANTS
from benchmarks.measures import floor_seconds, footprint, take_turns
from benchmarks.runners import runner
from benchmarks.workloads import SIZES


@functools.lru_cache(maxsize=1)
def measured(name, suffix):
    runners = {variant: runner(name, suffix, variant) for variant in VARIANTS}
    durations = take_turns({variant: one.timed for variant, one in runners.items()})
    figures = {}
    for variant, one in runners.items():
        peak, flops = footprint(one.uncaptured)
        figures[variant] = {"durations": durations[variant], "peak_bytes": peak}
        if variant == "vqafast":
            floor = floor_seconds(flops, one.traffic)
            figures[variant].update(flops=flops, least_bytes=one.traffic, floor_seconds=floor)
    return figures


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", SIZES, ids=lambda suffix: suffix.strip("_") or "paper")
def test_speed(record, name, suffix, variant):
    record(name + suffix, variant, **measured(name, suffix)[variant])
