"""Steady timings, the machine's description, and the table of ratios."""

import ctypes

import pytest

from benchmarks.cases import VARIANTS
from benchmarks.workloads import question_source
from vqafast.devices import choose_hardware
from vqafast.diagnosis import versions

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
_medians = {}


def pytest_configure():
    # Freed memory stays in the process: page faults move CPU timings by a third or more.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)


def machine():
    hardware = choose_hardware()
    return {
        "device": hardware.name,
        "precision": hardware.precision,
        "questions": question_source(),
        **versions(),
    }


def pytest_benchmark_update_json(output_json):
    output_json["machine_info"] = machine()
    for entry in output_json["benchmarks"]:
        entry["stats"].pop("data", None)


@pytest.fixture
def record_median(benchmark):
    yield
    if benchmark.stats:
        _medians.setdefault(benchmark.group, {})[benchmark.extra_info["variant"]] = benchmark.stats[
            "median"
        ]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if not _medians:
        return
    write = terminalreporter.write_line
    terminalreporter.section("median milliseconds, and how many times faster vqafast is")
    write(", ".join(f"{key} {value}" for key, value in machine().items()))
    write(f"| Case | {' | '.join(VARIANTS)} | vs published | vs compiled |")
    write("|---|" + "--:|" * 5)
    for case, times in _medians.items():
        cells = [f"{1000 * times[name]:.4g}" if name in times else "" for name in VARIANTS]
        ratios = [
            f"{times[rival] / times['vqafast']:.2f}x" if {rival, "vqafast"} <= times.keys() else ""
            for rival in VARIANTS[:2]
        ]
        write(f"| `{case}` | {' | '.join(cells + ratios)} |")
