"""Tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from vqafast.diagnosis import Finding
    from vqafast.training.profile import Profile


def print_accuracies(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """A row for each named accuracy, with a column for each answer type."""
    types = dict.fromkeys(name for row in rows.values() for name in row.get("perAnswerType", {}))
    table = Table("accuracy (%)", box=box.SIMPLE_HEAD)
    for name in ("overall", *types):
        table.add_column(Text(name), justify="right")
    for label, row in rows.items():
        by_type = row.get("perAnswerType", {})
        values = [row["overall"], *(by_type.get(name) for name in types)]
        table.add_row(Text(label), *map(_cell, values))
    Console().print(table)


def print_runs(runs: Mapping[str, Mapping[str, Any]]) -> None:
    """The accuracies of runs on one dataset, beside its trivial baseline."""
    first, rows = next(iter(runs.values())), {}
    if "test" in first:
        rows["most frequent answer"] = {"overall": first["baselines"]["mostFrequentAnswer"]}
        rows |= {name: run["test"] for name, run in runs.items()}
    else:
        print("The test questions have no answers, so they were answered but not scored.")
    if "validation" in first:
        rows |= {f"{name} (validation)": run["validation"] for name, run in runs.items()}
    if rows:
        print_accuracies(rows)


def print_seeds(summary: Mapping[str, Any]) -> None:
    print_accuracies(
        {split: summary[split] for split in ("test", "validation") if split in summary}
    )
    print(f"Mean ± standard deviation over seeds {', '.join(map(str, summary['seeds']))}.")


def _cell(value: float | Mapping[str, float] | None) -> str:
    if isinstance(value, Mapping):
        return f"{value['mean']:.2f} ± {value['std']:.2f}"
    return "" if value is None else f"{value:.2f}"


def print_findings(findings: Sequence["Finding"]) -> None:
    table = Table("op", "backend", *findings[0].faults, box=box.SIMPLE_HEAD)
    for finding in findings:
        verdicts = ["WRONG" if fault else "ok" for fault in finding.faults.values()]
        table.add_row(finding.op, Text(finding.backend), *verdicts)
    Console().print(table)
    for finding in findings:
        for dtype, fault in finding.faults.items():
            if fault:
                print(f"{finding.op} in {dtype}: {fault}")


def print_profile(profile: "Profile") -> None:
    if profile.stages:
        table = Table("ms a step", box=box.SIMPLE_HEAD)
        for name in ("forward", "backward", "both", "share"):
            table.add_column(name, justify="right")
        forward, backward = map(sum, zip(*profile.stages.values(), strict=True))
        for name, times in (profile.stages | {"all": (forward, backward)}).items():
            cells = [f"{time:.3f}" for time in (*times, sum(times))]
            table.add_row(name, *cells, f"{sum(times) / (forward + backward):.0%}")
        Console().print(table)
    print(f"Unprofiled, a step takes {profile.step_milliseconds:.3f} ms on {profile.hardware}.")
