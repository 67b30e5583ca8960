"""Each epoch's figures, for the console, a JSON Lines file and TensorBoard."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import msgspec

from vqafast.console import console
from vqafast.errors import VqaError
from vqafast.files import staged, write_json

LOG, LOSSES, TIMING, EVENTS = "log.jsonl", "losses.json", "timing.json", "events.out.tfevents.*"


class Epoch(msgspec.Struct, omit_defaults=True):
    epoch: int
    """Counted from 1."""
    losses: dict[str, float]
    steps: int
    seconds: float
    seconds_waiting_for_data: float
    questions_per_second: float
    validation: float | None = None
    test_each_epoch: float | None = None


def check_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise VqaError("--tensorboard needs it installed: pip install tensorboard")


class RunLog:
    """Starts again from the epochs that the checkpoint has, dropping any that were lost."""

    def __init__(self, run: Path, done: Sequence[Epoch], epochs: int, tensorboard: bool) -> None:
        self._run, self._epochs, self._board = run, epochs, None
        with staged(run / LOG) as draft:
            draft.write_bytes(msgspec.json.Encoder().encode_lines(done))
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(run), purge_step=len(done) + 1)

    def add(self, epoch: Epoch) -> None:
        with (self._run / LOG).open("ab") as file:
            file.write(msgspec.json.encode(epoch) + b"\n")
        scored = {"validation": epoch.validation, "test (each epoch)": epoch.test_each_epoch}
        accuracies = {name: value for name, value in scored.items() if value is not None}
        parts = [
            f"Epoch {epoch.epoch}/{self._epochs}",
            *(f"{name} {value:.3f}" for name, value in epoch.losses.items() if value),
            *(f"{name} {value:.2f}%" for name, value in accuracies.items()),
            f"{epoch.questions_per_second:,.0f} questions/s, "
            f"{epoch.seconds_waiting_for_data / epoch.seconds:.0%} waiting for data",
        ]
        console.print("  ".join(parts))
        if self._board is not None:
            speed = {"questions per second": epoch.questions_per_second}
            groups = {"loss": epoch.losses, "accuracy": accuracies, "speed": speed}
            for group, values in groups.items():
                for name, value in values.items():
                    self._board.add_scalar(f"{group}/{name}", value, epoch.epoch)
            self._board.flush()

    def finish(self, history: Sequence[Epoch]) -> None:
        timed = "steps", "seconds", "seconds_waiting_for_data"
        timing = [{name: getattr(epoch, name) for name in timed} for epoch in history]
        write_json(self._run / LOSSES, [epoch.losses for epoch in history], indent=2)
        write_json(self._run / TIMING, timing, indent=2)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
