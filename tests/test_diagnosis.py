"""`doctor` and the first-batch check notice a kernel that computes the wrong thing."""

import pytest

from tests.samples import fails, run
from vqafast.ops import native
from vqafast.ops.trials import TRIALS


@pytest.fixture
def break_program(monkeypatch):
    """Makes one row program skip the second half of its columns, or else of its rows."""

    def apply(broken):
        for device, launcher in native.LAUNCHERS.items():

            def launch(program, place, groups, width, arguments, launcher=launcher):
                if program == broken:
                    arguments["width" if "width" in arguments else "rows"] //= 2
                launcher(program, place, groups, width, arguments)

            monkeypatch.setitem(native.LAUNCHERS, device, launch)

    return apply


def test_doctor_lists_every_op(capsys):
    run("doctor")
    lines = capsys.readouterr().out.splitlines()
    for op in [*(trial.function for trial in TRIALS), "optimizer"]:
        assert any(line.split()[:1] == [op] and line.split()[-3:] == ["ok"] * 3 for line in lines)


def test_doctor_fails_on_a_broken_kernel(break_program, capsys):
    break_program("MscdScores")
    assert "disagree with their references" in fails(capsys, "doctor")


@pytest.mark.parametrize(
    ("method", "program"),
    [
        ("dcce", "DcceLossBackward"),
        ("mscd", "SphericalLossForward"),
        ("updn", "RowDots"),
        ("updn", "UpdateRows"),
    ],
)
def test_training_stops_on_a_broken_kernel(
    break_program, scenes, tmp_path, capsys, method, program
):
    break_program(program)
    message = fails(
        capsys, "train", scenes, "--method", method, "--out", tmp_path / "run", "--epochs", 1
    )
    assert "the fused kernels disagree" in message
    assert not any(tmp_path.iterdir())
