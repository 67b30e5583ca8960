"""Hands durations to pytest-benchmark, describes the machine, and prints the tables."""

import pytest

from benchmarks.measures import machine_limits
from benchmarks.report import tables
from benchmarks.workloads import question_source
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


def pytest_configure():
    keep_freed_memory()


def pytest_collection_modifyitems(items):
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=RecordedClock.now))


def machine():
    hardware = choose_hardware()
    return {
        "device": hardware.name,
        "precision": hardware.precision,
        "questions": question_source(),
        **versions(),
        **machine_limits(),
    }


def pytest_benchmark_update_json(output_json):
    output_json["machine_info"] = machine()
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
def pytest_terminal_summary(terminalreporter):
    if _entries:
        terminalreporter.section("vqafast beside its rivals")
        terminalreporter.write_line(tables({"machine_info": machine(), "benchmarks": _entries}))
