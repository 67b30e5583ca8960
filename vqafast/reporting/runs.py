"""Finds the runs of each row of a report, and reads what they recorded."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from vqafast.data.tables import QuestionId
from vqafast.errors import VqaError, some
from vqafast.evaluation.evaluate import METRICS, Evaluation
from vqafast.files import PathLike, read_json, reading
from vqafast.training.log import LOG, LOSSES
from vqafast.training.run_folder import CONFIG

Folders = PathLike | Sequence[PathLike]
Runs = Folders | Mapping[str, Folders]

# The page compares every pair of rows.
MOST_ROWS = 32


class Config(msgspec.Struct):
    method: str = ""
    dataset: str = ""
    seed: int | None = None
    precision: str = ""
    recipe: dict[str, Any] = {}
    validation: float = 0.0
    test_each_epoch: bool = False
    fingerprint: str = ""


class _Accuracy(msgspec.Struct):
    overall: float


class _Provenance(msgspec.Struct):
    config: Config = msgspec.field(default_factory=Config)
    versions: dict[str, Any] = {}
    unfinished_at_epoch: int | None = None


class Metrics(msgspec.Struct):
    evaluator: Literal["2021", "2017"]
    test: _Accuracy | None = None
    validation: _Accuracy | None = None
    provenance: _Provenance = msgspec.field(default_factory=_Provenance)


class Epoch(msgspec.Struct):
    losses: dict[str, float]
    validation: float | None = None
    test_each_epoch: float | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    metrics: Metrics
    epochs: list[Epoch]

    def answers(self, question_ids: list[QuestionId], dataset: Path) -> list[str]:
        """Its answers to these questions, which must be the very ones that it was asked."""
        by_id = Evaluation.read(self.folder).answers
        if by_id.keys() != set(question_ids):
            raise VqaError(
                f"{self.folder} answers other questions than the test split of {dataset} has; "
                "a report compares runs on one test split"
            )
        # One string for each distinct answer, rather than one for each question.
        return [sys.intern(by_id[key]) for key in question_ids]


def read_rows(runs: Runs) -> dict[str, list[Run]]:
    """Each row's name and its runs, one a seed."""
    if isinstance(runs, Mapping):
        folders = {name: _listed(given) for name, given in runs.items()}
    else:
        folders = _named([row for path in _listed(runs) for row in _rows_in(path)])
    if not 1 <= len(folders) <= MOST_ROWS:
        raise VqaError(f"a report has 1 to {MOST_ROWS} rows, not {len(folders)}")
    return {name: _read_seeds(paths) for name, paths in folders.items()}


def _listed(folders: Folders) -> list[Path]:
    return [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))


def _is_run(folder: Path) -> bool:
    return (folder / METRICS).exists() or (folder / CONFIG).exists()


def _seed_folders(folder: Path) -> list[Path]:
    return _in_order(path for path in folder.glob("seed-*") if path.is_dir())


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """By name, with run-2 before run-10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), path.name))


def _rows_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run or holds one's seeds; else those of its folders that are."""
    if _is_run(folder) or _seed_folders(folder):
        return [folder]
    with reading(folder):
        inner = _in_order(path for path in folder.iterdir() if not path.name.startswith("."))
    if rows := [path for path in inner if _is_run(path) or _seed_folders(path)]:
        return rows
    raise VqaError(f"{folder} is not a run, and holds none: it has no {METRICS}")


def _named(folders: list[Path]) -> dict[str, list[Path]]:
    """By the last part of each path, or by as many parts as tell it from the others."""
    paths = list(dict.fromkeys(Path(os.path.normpath(folder.absolute())) for folder in folders))
    endings = [
        [Path(*path.parts[-count:]).as_posix() for count in range(1, len(path.parts) + 1)]
        for path in paths
    ]
    uses = Counter(ending for own in endings for ending in own)
    return {
        next(ending for ending in own if uses[ending] == 1): [path]
        for path, own in zip(paths, endings, strict=True)
    }


def _read_seeds(folders: list[Path]) -> list[Run]:
    runs = [_read_run(path) for folder in folders for path in _seed_folders(folder) or [folder]]
    # A seed from an earlier version lacks the settings that have been added since.
    keys = [key for key in runs[0].config.recipe if all(key in run.config.recipe for run in runs)]

    def settings(run: Run) -> object:
        config = run.config
        recipe = [config.recipe[key] for key in keys]
        return config.method, recipe, config.validation, config.fingerprint

    if unlike := [run.folder.name for run in runs if settings(run) != settings(runs[0])]:
        raise VqaError(
            f"the settings or data of {some(unlike)} differ from those of {runs[0].folder}, "
            "so they have no common mean; give each as a run of its own"
        )
    return runs


def _read_run(folder: Path) -> Run:
    if not (folder / METRICS).exists():
        raise VqaError(
            f"{folder} has no {METRICS}: finish it with `vqafast train --resume`, or, if it was "
            "imported, report the folder that `vqafast evaluate --out` writes"
        )
    metrics, own = read_json(folder / METRICS, Metrics), folder / CONFIG
    # The folder of `evaluate --out` has neither a config nor a log.
    config = read_json(own, Config) if own.exists() else metrics.provenance.config
    return Run(folder, config, metrics, _read_epochs(folder))


def _read_epochs(folder: Path) -> list[Epoch]:
    if (log := folder / LOG).exists():
        with reading(log):
            return msgspec.json.Decoder(Epoch).decode_lines(log.read_bytes())
    if (losses := folder / LOSSES).exists():
        return list(map(Epoch, read_json(losses, list[dict[str, float]])))
    return []
