"""The time and memory of `prepare` and `score` at full size, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from typing import NamedTuple

import pytest

from benchmarks.raw_files import V2_QUESTIONS, write_questions, write_tsv
from vqafast.data.dataset import Dataset

TSV_IMAGES = 12_000
# getrusage would count the parent's memory too.
_MEASURED_MAIN = """
from vqafast.cli.main import main
main()
print(*(line for line in open("/proc/self/status") if line.startswith("VmHWM")), end="")
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def cost_of(folder, command):
    # Otherwise the command would wait for the generated files to reach the disk.
    os.sync()
    started = time.perf_counter()
    arguments = [sys.executable, "-c", _MEASURED_MAIN, *command.split()]
    output = subprocess.check_output(arguments, cwd=folder, text=True)
    return Cost(time.perf_counter() - started, int(output.split()[-2]) * 1024 / 1e9)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def say(capsys):
    def show(line):
        with capsys.disabled():
            print(f"\n{line}", end="")

    return show


def test_questions_of_vqa_v2s_size(folder, say):
    prepared = []
    for count in (V2_QUESTIONS // 10, V2_QUESTIONS):
        write_questions(folder, count)
        prepared.append(
            cost_of(
                folder,
                "prepare --train train_questions.json train_annotations.json --test "
                f"test_questions.json test_annotations.json --features small.tsv --out {count}",
            )
        )
        say(f"prepare, {count:,} questions: {prepared[-1]}")
    scored = cost_of(folder, "score --annotations test_annotations.json --results results.json")
    started = time.perf_counter()
    dataset = Dataset(folder / str(V2_QUESTIONS))
    training, test, store = dataset.split("train"), dataset.split("test"), dataset.features
    opening = time.perf_counter() - started
    say(f"score, {len(test):,} questions: {scored}")
    say(
        f"open, {len(training):,} training questions, {len(store.images):,} images: {opening:.2f} s"
    )
    tenth, whole = prepared
    assert whole.seconds < min(30, 11 * tenth.seconds) and whole.gigabytes < 3
    assert scored.seconds < 5 and opening < 1


def converted(folder, say, features, out):
    """The cost of converting `features`, which hold 36.tsv, and its megabytes a second."""
    for image, name in enumerate(("train", "test")):
        record = {"image": image, "question": "What?", "answer": "this"}
        (folder / f"{name}.json").write_text(json.dumps([record]))
    cost = cost_of(
        folder, f"prepare --train train.json --test test.json --features {features} --out {out}"
    )
    megabytes = (folder / "36.tsv").stat().st_size / 1e6
    say(f"prepare, {megabytes:,.0f} MB in {features}: {cost}, {megabytes / cost.seconds:,.0f} MB/s")
    return cost, megabytes / cost.seconds


def test_bottom_up_tsv(folder, say):
    costs = []
    for images in (TSV_IMAGES // 10, TSV_IMAGES):
        write_tsv(folder / "36.tsv", images)
        cost, rate = converted(folder, say, "36.tsv", images)
        costs.append(cost)
    tenth, whole = costs
    assert rate >= 400 and whole.seconds < 11 * tenth.seconds
    assert whole.gigabytes < min(1, 1.1 * tenth.gigabytes)


def test_zipped_tsv(folder, say):
    write_tsv(folder / "36.tsv", TSV_IMAGES // 10)
    with zipfile.ZipFile(folder / "36.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(folder / "36.tsv", "36.tsv")
    cost, _ = converted(folder, say, "36.zip", "out")
    assert cost.gigabytes < 1
