"""Builds, tests, sanitizes, tunes and benchmarks in stages, and writes one results.json.

scripts/gpu-check runs it. It needs no network, and goes on past failures.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# With the grace, a stage ends within 8 minutes.
LIMIT_SECONDS, GRACE_SECONDS = 450, 25
OUR_KERNELS = "run_groups|project_and_score|softmax_and_pool|score_gradients|projection_gradients"
_TAIL_LINES = 30
_PASSED = re.compile(r"\d+ passed")


class Stage(NamedTuple):
    arguments: list[str]
    """Python's."""
    wrapper: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()


def tests(*selection):
    return Stage(["-m", "pytest", "-q", "-rfE", *selection])


def benchmarks(name, keywords=""):
    return tests(f"benchmarks/test_{name}.py", "-k", keywords, "--benchmark-quiet")


def sanitized(tool):
    """Without torch's caching, each tensor is an allocation whose bounds the tool knows."""
    options = "--error-exitcode 1 --report-api-errors no --kernel-name"
    cases = "(test_accuracy or test_widths or test_large_batch or test_every_role) and not cpu"
    return Stage(
        tests("tests/ops", "-k", cases).arguments,
        ("compute-sanitizer", "--tool", tool, *options.split(), f"regex={OUR_KERNELS}"),
        (("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),),
    )


_TRAINING = [f"tests/test_{name}.py" for name in ("training", "resume", "protocol", "team")]
# Most of these tests' time on a GPU is the host compiling.
_IN_PARALLEL = "-p", "no:benchmark", "-n", "auto", "--maxprocesses", "4"
_PAPERS_STEPS = "step_dcce or step_mscd or evaluate"
STAGES = {
    "build": Stage(["setup.py", "build_ext", "--inplace"], (), (("VQAFAST_CUDA", "1"),)),
    "doctor": Stage(["-m", "vqafast", "doctor"]),
    "steps": benchmarks("speed", f"paper and ({_PAPERS_STEPS})"),
    "test-ops": tests("tests/ops", "--ignore=tests/ops/test_compile_gate.py", *_IN_PARALLEL),
    "test-training": tests(*_TRAINING),
    "test-rest": tests(
        "tests", *(f"--ignore={path}" for path in ["tests/ops", *_TRAINING]), *_IN_PARALLEL
    ),
    "memcheck": sanitized("memcheck"),
    "racecheck": sanitized("racecheck"),
    "launches": benchmarks("launches"),
    "ops": benchmarks("speed", "paper and not step and not evaluate"),
    "full-size": benchmarks("full_size"),
    "demo": benchmarks("demo"),
    "epochs": benchmarks("epoch"),
    "methods": benchmarks("speed", f"paper and step and not ({_PAPERS_STEPS})"),
    "small": benchmarks("speed", "small"),
    "large": benchmarks("speed", "large"),
    "sharing": benchmarks("sharing"),
    "test-compile": tests("tests/ops/test_compile_gate.py", *_IN_PARALLEL),
}


def run_within_limit(command, environment, log):
    """Interrupts before it kills, so that pytest still writes what it has measured."""
    process = subprocess.Popen(
        command, stdout=log, stderr=log, env=environment, start_new_session=True
    )
    try:
        return "failed" if process.wait(LIMIT_SECONDS) else "passed"
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        return "timed out"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def run_stage(name, out, rehearse):
    stage, figures, log_path = STAGES[name], out / f"{name}.figures", out / f"{name}.log"
    # Without a driver, the sanitizer does not start its program.
    command = [*(() if rehearse else stage.wrapper), sys.executable, *stage.arguments]
    if "--benchmark-quiet" in command:
        command += [f"--benchmark-json={figures}", *["--rehearse"] * rehearse]
    environment = os.environ | dict(stage.environment) | {"PYTHONUNBUFFERED": "1"}
    if rehearse:
        environment |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
    figures.write_text("")
    started = time.monotonic()
    with log_path.open("w") as log:
        try:
            status = run_within_limit(command, environment, log)
        except FileNotFoundError:
            status = "failed"
            print(f"{command[0]} is not on the PATH", file=log)
    lines = log_path.read_text(errors="replace").splitlines()
    # The sanitizer can exit with 0 after its program has crashed.
    if status == "passed" and "pytest" in command and not any(map(_PASSED.match, lines)):
        status = "failed"
    outcome = {
        "status": status,
        "seconds": round(time.monotonic() - started),
        "rehearsal": rehearse,
        "failures": [line for line in lines if line.startswith(("FAILED ", "ERROR "))],
        "output": lines[-_TAIL_LINES:],
    }
    measured = json.loads(figures.read_text() or "{}")
    figures.unlink()
    return outcome, measured


def add_to_results(path, name, outcome, measured):
    """The file is pytest-benchmark's, with `stages` added. A stage run again replaces itself."""
    results = json.loads(path.read_text()) if path.exists() else {"stages": {}, "benchmarks": []}
    kept = [entry for entry in results["benchmarks"] if entry["stage"] != name]
    new = [entry | {"stage": name} for entry in measured.get("benchmarks", [])]
    results |= measured | {"stages": results["stages"] | {name: outcome}, "benchmarks": kept + new}
    path.write_text(json.dumps(results, indent=1))


def main():
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"default: {' '.join(STAGES)}")
    parser.add_argument("--out", type=Path, default=os.environ.get("OUT", "build/gpu-check"))
    parser.add_argument(
        "--rehearse", action="store_true", help="run on the CPU, and time only tiny cases"
    )
    options = parser.parse_args()
    if unknown := set(options.stages) - STAGES.keys():
        parser.error(f"no stage is called {min(unknown)}; choose from {' '.join(STAGES)}")
    options.out.mkdir(parents=True, exist_ok=True)
    results, all_passed = options.out / "results.json", True
    # Whatever is asked for must run on this checkout's code, and a current build is quick.
    for name in dict.fromkeys(["build", *(options.stages or STAGES)]):
        print(f"== {name}", flush=True)
        outcome, measured = run_stage(name, options.out, options.rehearse)
        add_to_results(results, name, outcome, measured)
        all_passed &= outcome["status"] == "passed"
        quiet = name == "build" and outcome["status"] == "passed"
        print(*([] if quiet else outcome["output"]), sep="\n")
        print(f"== {name} {outcome['status']} in {outcome['seconds']} s", flush=True)
    print(f"The results are in {results}")
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
