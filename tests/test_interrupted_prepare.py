"""A `prepare` that cannot finish leaves nothing that looks like a dataset."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.samples import flat, run, write, write_tsv


@pytest.fixture
def arguments(tmp_path):
    train, test = (write(tmp_path / f"{key}.json", [flat(key)]) for key in (1, 2))
    features = write_tsv(tmp_path / "features.tsv", range(40), width=512)
    files = "--train", train, "--test", test, "--features", features
    return ["prepare", *map(str, files), "--out", str(tmp_path / "out")]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def start(arguments, **options):
    command = [sys.executable, "-m", "vqafast", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_a_full_disk(tmp_path, arguments):
    before = contents(tmp_path)
    process = start(
        arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    )
    assert "out was not written: File too large; free some space" in process.communicate()[1]
    assert process.returncode == 1 and contents(tmp_path) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal(tmp_path, capsys, arguments, stop):
    # Reading this pipe holds `prepare` up at a point where it has begun its output.
    os.mkfifo(pipe := tmp_path / "glove")
    before = contents(tmp_path)
    process = start(
        [*arguments, "--glove", pipe],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with pipe.open("wb"):
        assert list(tmp_path.glob(".out.*.partial"))
        process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode and not (tmp_path / "out").exists()
    assert stop == signal.SIGKILL or contents(tmp_path) == before
    run(*arguments)
    assert ("is unfinished; delete it" in capsys.readouterr().err) == (stop == signal.SIGKILL)
