"""Hands durations to pytest-benchmark, describes the machine, and prints the tables."""

from dataclasses import replace

import pytest
import torch

from benchmarks import measures
from benchmarks.report import tables
from benchmarks.workloads import SIZES, question_source
from vqafast.devices import choose_hardware, keep_freed_memory
from vqafast.diagnosis import versions

_entries = []


class RecordedClock:
    """pytest-benchmark times one function at a time, so it is shown durations taken in turn."""

    ahead = 0.0

    @classmethod
    def now(cls):
        return cls.ahead

    @classmethod
    def advance(cls, durations):
        cls.ahead += next(durations)


def pytest_addoption(parser):
    parser.addoption("--rehearse", action="store_true", help="for `scripts/gpu-check --rehearse`")


def pytest_configure(config):
    keep_freed_memory()
    if config.getoption("rehearse"):
        tiny = replace(SIZES[""], batch=4, answers=33, types=3, feature_width=32, hidden=16)
        SIZES.update(dict.fromkeys(SIZES, tiny))
        measures.LEAST_TURNS, measures.SECONDS_A_VARIANT = 1, 0


@pytest.fixture(scope="session")
def gpu_or_rehearsal(request):
    if not torch.cuda.is_available() and not request.config.getoption("rehearse"):
        pytest.skip("needs a GPU")


def first_cases(items):
    """Of each benchmark, every variant of its first case."""
    firsts = {}
    for item in items:
        case = item.callspec.params | {"variant": None} if hasattr(item, "callspec") else None
        if firsts.setdefault(item.function, case) == case:
            yield item


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("rehearse"):
        items[:] = first_cases(items)
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=RecordedClock.now))


def machine(config):
    hardware = choose_hardware()
    return {
        "device": ("A rehearsal on " if config.getoption("rehearse") else "") + hardware.name,
        "precision": hardware.precision,
        "questions": question_source(),
        **versions(),
        **measures.machine_limits(),
    }


def pytest_benchmark_update_json(config, output_json):
    output_json["machine_info"] = machine(config)
    for entry in output_json["benchmarks"]:
        entry["stats"].pop("data", None)
        del entry["options"]


@pytest.fixture
def record(benchmark):
    def add(case, variant, durations, **figures):
        benchmark.group = case
        benchmark.extra_info.update(variant=variant, **figures)
        benchmark.pedantic(RecordedClock.advance, (iter(durations),), rounds=len(durations))
        if benchmark.stats:
            _entries.append(benchmark.stats.as_dict(include_data=False))

    return add


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if _entries:
        terminalreporter.section("vqafast beside its rivals")
        terminalreporter.write_line(
            tables({"machine_info": machine(config), "benchmarks": _entries})
        )
