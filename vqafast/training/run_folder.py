"""A run's folder: who may write it, and what it holds at each moment.

config.json comes first and metrics.json last. In between, the checkpoint is only ever replaced
whole, and is all that resuming reads.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vqafast.checkpoint import CHECKPOINT, Checkpoint
from vqafast.console import console
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import METRICS, RESULTS
from vqafast.files import read_json, write_json
from vqafast.training.log import EVENTS, LOG, LOSSES, TIMING

CONFIG = "config.json"
_LOCK, _DRAFTS = ".lock", ".*.partial"
# In the order of their removal, so that a folder never looks further on than it is.
_OUTPUTS = METRICS, RESULTS, CHECKPOINT, LOG, LOSSES, TIMING, EVENTS
# A dataset may move between a run's start and its resumption; its fingerprint identifies it.
_FREE_TO_CHANGE = {"dataset"}


class RunFolder:
    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise VqaError("choose either --resume or --overwrite")
        self.path, self._resume, self._overwrite = path, resume, overwrite
        self.was_started = resume and (path / CONFIG).exists()
        self._writer = ThreadPoolExecutor(1, "vqafast-checkpoints")
        self._writes: list[Future[None]] = []

    @property
    def is_finished(self) -> bool:
        return (self.path / METRICS).exists()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def check(self, config: dict[str, Any] | None = None) -> None:
        """Raises unless this run may use the folder. It changes nothing."""
        started = self._config()
        if started is None:
            if self.path.exists() and (not self.path.is_dir() or self._contents()):
                raise VqaError(
                    f"{self.path} already exists and is not a run; choose another output"
                )
        elif self._resume:
            if config is not None and (changes := _differences(started, config)):
                raise VqaError(f"{self.path} cannot be resumed: it was started with {changes}")
        elif not self._overwrite:
            advice = "choose another output" if self.is_finished else "continue it with --resume"
            raise VqaError(f"{self.path} already exists; {advice}, or replace it with --overwrite")

    @contextmanager
    def claimed(self, config: dict[str, Any]) -> Iterator[None]:
        """Holds the folder for this process. A fault before any checkpoint leaves nothing."""
        existed = self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise VqaError(f"{self.path} is being written by another run") from None
        try:
            with lock:
                self.check(config)
                with self._in_use(config):
                    yield
        finally:
            if self.is_finished or not self._contents():
                (self.path / _LOCK).unlink(missing_ok=True)
            if not existed and not any(self.path.iterdir()):
                self.path.rmdir()

    def save_soon(self, checkpoint: Checkpoint) -> None:
        """Writes beside the training. On a slow disk, it takes the place of one still waiting."""
        for write in self._writes:
            if not write.cancel() and write.done():
                write.result()
        self._writes = [write for write in self._writes if not write.cancelled()][-1:]
        self._writes.append(self._writer.submit(self._write, checkpoint))

    def save(self, checkpoint: Checkpoint) -> None:
        self._writes, earlier = [], self._writes
        for write in earlier:
            write.cancel()
        self._writer.submit(self._write, checkpoint).result()

    @contextmanager
    def _in_use(self, config: dict[str, Any]) -> Iterator[None]:
        self._remove(_DRAFTS, *(_OUTPUTS if self._overwrite else ()))
        try:
            if not self.has_checkpoint:
                write_json(self.path / CONFIG, config, indent=2)
            yield
        finally:
            self._writer.shutdown()
            if not self.has_checkpoint and not self.is_finished:
                self._remove(*_OUTPUTS, CONFIG)
            elif not self.is_finished:
                console.print(
                    f"{self.path} keeps its last good checkpoint; --resume goes on from it"
                )

    @staticmethod
    def _write(checkpoint: Checkpoint) -> None:
        try:
            checkpoint.write()
        except OSError as error:
            raise VqaError(f"{checkpoint.path}: {error.strerror or error}") from error

    def _config(self) -> dict[str, Any] | None:
        """None unless a run wrote it: other programs' folders have files of this name too."""
        path = self.path / CONFIG
        config = read_json(path, Any) if path.is_file() else None
        return (
            config if isinstance(config, dict) and {"method", "recipe"} <= config.keys() else None
        )

    def _contents(self) -> list[Path]:
        return [p for p in self.path.iterdir() if p.name != _LOCK and not p.match(_DRAFTS)]

    def _remove(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self.path.glob(pattern):
                path.unlink()


def _differences(started: dict[str, Any], given: dict[str, Any]) -> str:
    if started["method"] != given["method"]:
        return f"--method {started['method']}"
    if started.get("fingerprint") != given["fingerprint"]:
        return f"other data than {given['dataset']} holds now"
    old, new = (config | config["recipe"] for config in (started, given))
    return "; ".join(
        f"{key} = {old[key]}, not {new.get(key)}"
        for key in old
        if key not in {"recipe", *_FREE_TO_CHANGE} and old[key] != new.get(key)
    )
