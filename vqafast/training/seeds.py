"""One run a seed, and their mean and spread."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqafast.errors import VqaError, check_seed
from vqafast.files import PathLike, write_json
from vqafast.team import launched_team
from vqafast.training.train import train

SUMMARY = "summary.json"


def train_seeds(
    dataset: PathLike, method: str, out: PathLike, seeds: Sequence[int], **options: Any
) -> dict[str, Any]:
    """Trains `out`/seed-N with `train`'s options, and returns what it writes to summary.json."""
    folder = Path(out)
    if not seeds or len(set(seeds)) < len(seeds):
        raise VqaError(f"--seeds needs different seeds, not {list(seeds)}")
    for seed in seeds:
        check_seed(seed)
    leads = launched_team().leads
    if leads:
        _check_folder(folder, options.get("resume", False), options.get("overwrite", False))
    metrics = []
    for seed in seeds:
        metrics.append(
            train(dataset, method, folder / f"seed-{seed}", seed=seed, **options).metrics
        )
        if leads and options.get("overwrite"):
            (folder / SUMMARY).unlink(missing_ok=True)
    summary: dict[str, Any] = {"seeds": list(seeds), "evaluator": metrics[0]["evaluator"]}
    for split in ("test", "validation"):
        if split in metrics[0]:
            summary[split] = _spread([run[split] for run in metrics])
    if leads:
        write_json(folder / SUMMARY, summary, indent=2)
    return summary


def _check_folder(folder: Path, resume: bool, overwrite: bool) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not any(folder.glob("seed-*")):
        raise VqaError(f"{folder} already exists and holds no seeds; choose another output")
    if not resume and not overwrite:
        raise VqaError(f"{folder} already exists; use --resume, --overwrite or another output")


def _spread(values: Sequence[Any]) -> dict[str, Any]:
    """Each accuracy becomes its mean, its sample standard deviation, and the seeds' own."""
    if isinstance(values[0], dict):
        return {key: _spread([value[key] for value in values]) for key in values[0]}
    deviation = round(statistics.stdev(values), 2) if len(values) > 1 else None
    return {"mean": round(statistics.mean(values), 2), "std": deviation, "runs": list(values)}
