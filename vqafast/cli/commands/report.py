"""`vqafast report`."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from vqafast.cli.app import Evaluator, app
from vqafast.reporting.escaping import one_line

if TYPE_CHECKING:
    from vqafast.reporting.report import Report


@app.command(sort_key=9)
def report(
    runs: list[Path],
    /,
    *,
    out: Path = Path("report"),
    baseline: str | None = None,
    dataset: Path | None = None,
    evaluator: Evaluator | None = None,
    questions: Path | None = None,
    title: str = "VQA report",
    overwrite: bool = False,
) -> None:
    """Compare finished runs on one page, with the table also as Markdown, CSV and LaTeX.

    Args:
        runs: Runs, folders of one run's seeds, or folders of either.
        out: A folder for the page and the tables, or an .html file for the page alone.
        baseline: The name or folder of the row that gains are measured from. Default: the first
            updn row, else the first.
        dataset: Default: the one that the baseline trained on.
        evaluator: The version of the official evaluator. Default: the baseline's.
        questions: Also write every test question, with each row's answer, to this CSV file.
        title: The page's heading.
        overwrite: Replace an earlier report's files.
    """
    from vqafast.reporting.report import report as run_report

    print_report(
        run_report(
            runs,
            out,
            baseline=baseline,
            dataset=dataset,
            evaluator=evaluator,
            questions=questions,
            title=title,
            overwrite=overwrite,
        )
    )


def print_report(report: "Report") -> None:
    print_cells(report.table.cells(one_line))
    print(*report.table.notes)
    print(f"The page is {report.page}")


def print_cells(cells: list[list[str]]) -> None:
    """A header and lines, each with a name and then figures."""
    (name, *titles), *lines = cells
    columns = [Column(Text(title), justify="right") for title in titles]
    table = Table(name, *columns, box=box.SIMPLE_HEAD)
    for line in lines:
        table.add_row(*map(Text, line))
    # A narrower table would cut its figures short.
    Console(width=1000).print(table)
