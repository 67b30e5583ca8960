"""Every GPU kernel compiles for every card that we serve, within that card's means."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ops.cuda_builds import nvcc

ROOT = Path(__file__).parents[2]
SHARED_BYTES = {80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448, 120: 101_376}
# A few words that ptxas parks outside the loops to fit one more block on a multiprocessor.
HARMLESS_STACK_BYTES = 32
every_card = pytest.mark.parametrize("card", SHARED_BYTES, ids="sm_{}".format)


@every_card
def test_triton_kernels(card):
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.ops.compile_triton", str(card)]
    reports = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert len(reports) > 40
    for report in reports:
        assert report["shared"] <= SHARED_BYTES[card], report
        assert report["stack"] <= HARMLESS_STACK_BYTES, report
        multiplies = report["kernel"] == "project_and_score"
        assert report["tensor_cores"] == (
            multiplies and report["constants"]["PRECISION"] != "ieee"
        ), report


@every_card
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_row_programs(card, tmp_path):
    log = nvcc(card, tmp_path / "gate.cubin", "-cubin", "-Xptxas=-v", "-Werror=all-warnings")
    frames = [int(size) for size in re.findall(r"(\d+) bytes stack frame", log)]
    assert len(frames) >= 9
    assert max(frames) <= HARMLESS_STACK_BYTES, log
