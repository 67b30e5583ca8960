"""Each case in its three variants, one after another."""

import time

import pytest

from benchmarks.cases import CASES, VARIANTS
from benchmarks.runners import timed_function
from benchmarks.workloads import SIZES

SECONDS_A_VARIANT = 2.0
LEAST_ROUNDS = 5


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", SIZES, ids=lambda suffix: suffix.strip("_") or "paper")
def test_speed(benchmark, record_median, name, suffix, variant):
    benchmark.group = name + suffix
    benchmark.extra_info["variant"] = variant
    timed = timed_function(name, suffix, variant)
    started = time.perf_counter()
    timed()
    rounds = max(LEAST_ROUNDS, int(SECONDS_A_VARIANT / (time.perf_counter() - started)))
    benchmark.pedantic(timed, rounds=rounds)
