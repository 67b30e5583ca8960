"""The report job: from run folders to a page and its tables."""

from dataclasses import dataclass
from pathlib import Path

from vqafast.data.dataset import Dataset
from vqafast.errors import VqaError, some
from vqafast.files import PathLike, refuse_to_overwrite, staged
from vqafast.reporting.comparison import Comparison
from vqafast.reporting.corrections import write_questions
from vqafast.reporting.page import render_page
from vqafast.reporting.runs import Run, Runs, read_rows
from vqafast.reporting.table import Table, tabulate


@dataclass(frozen=True)
class Report:
    table: Table
    comparison: Comparison | None
    """None if the test split has no answers."""
    page: Path | None


def report(
    runs: Runs,
    out: PathLike | None = None,
    *,
    baseline: PathLike | None = None,
    dataset: PathLike | None = None,
    evaluator: str | int | None = None,
    questions: PathLike | None = None,
    title: str = "VQA report",
    overwrite: bool = False,
) -> Report:
    """Compares finished runs on one test split.

    Each of `runs` is a run, a folder of one run's seeds, or a folder of either; a mapping names the
    rows. `out` is a folder for report.html and table.md, .csv and .tex, or an .html file for the
    page alone. `questions` is a CSV file for every question's answers. `baseline`, a row's name or
    folder, is by default the first `updn` row, else the first; `dataset` and `evaluator` are by
    default that row's.
    """
    outputs = _outputs(out)
    if not overwrite:
        for path in (*outputs.values(), *([] if questions is None else [Path(questions)])):
            refuse_to_overwrite(path)
    rows = read_rows(runs)
    first = _baseline_row(rows, baseline)
    rows = {first: rows[first]} | rows
    evaluator = rows[first][0].metrics.evaluator if evaluator is None else str(evaluator)
    comparison = None
    if dataset is not None or any(run.metrics.test for seeds in rows.values() for run in seeds):
        data = _dataset_of([seeds[0] for seeds in rows.values()], dataset)
        comparison = Comparison(rows, first, data, evaluator)
    table = tabulate(rows, first, evaluator, comparison)

    if questions is not None:
        if comparison is None:
            raise VqaError("the test split has no answers, so its questions have no accuracies")
        with staged(Path(questions)) as draft:
            write_questions(draft, comparison)
    if outputs:
        texts = {"md": table.markdown(), "csv": table.csv(), "tex": table.latex()}
        texts["html"] = render_page(title, rows, table, comparison)
        for kind, path in outputs.items():
            with staged(path) as draft:
                draft.write_text(texts[kind], "utf-8")
    return Report(table, comparison, outputs.get("html"))


def _outputs(out: PathLike | None) -> dict[str, Path]:
    if out is None:
        return {}
    if (path := Path(out)).suffix.lower() in (".html", ".htm"):
        return {"html": path}
    tables = {kind: path / f"table.{kind}" for kind in ("md", "csv", "tex")}
    return {"html": path / "report.html"} | tables


def _baseline_row(rows: dict[str, list[Run]], wanted: PathLike | None) -> str:
    if wanted is None:
        plain = (name for name, runs in rows.items() if runs[0].config.method == "updn")
        return next(plain, next(iter(rows)))
    if str(wanted) in rows:
        return str(wanted)
    for name, runs in rows.items():
        folder = runs[0].folder.resolve()
        seeds = folder.parent if folder.name.startswith("seed-") else folder
        if Path(wanted).resolve() in (folder, seeds):
            return name
    raise VqaError(f"the baseline {wanted} is none of the rows: {some(list(rows), 8)}")


def _dataset_of(runs: list[Run], given: PathLike | None) -> Dataset:
    if given is not None:
        return Dataset(given)
    recorded = list(dict.fromkeys(run.config.dataset for run in runs if run.config.dataset))
    if present := [folder for folder in recorded if Path(folder).exists()]:
        return Dataset(present[0])
    cause = f"{recorded[0]} is no longer there" if recorded else "they do not name it"
    raise VqaError(f"a report needs the runs' dataset, and {cause}; give it with --dataset")
