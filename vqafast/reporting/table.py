"""The papers' table, and its Markdown, CSV and LaTeX forms."""

import csv
import io
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vqafast.reporting.comparison import Answerer, Comparison
from vqafast.reporting.escaping import latex_text, markdown_text, spreadsheet_text
from vqafast.reporting.intervals import Interval
from vqafast.reporting.runs import Run

_WATCHED = "† The test split was also scored after each epoch."


class Figure(NamedTuple):
    mean: float
    spread: float | None
    """The sample standard deviation over seeds, if there are several."""


class Line(NamedTuple):
    name: str
    seeds: int
    """0 for a trivial baseline."""
    test: list[Figure]
    validation: Figure | None
    gain: Interval | None
    test_each_epoch: bool


@dataclass(frozen=True)
class Table:
    columns: list[str]
    """The titles of each line's `test`; none if the test split has no answers."""
    lines: list[Line]
    baseline: str
    evaluator: str

    @property
    def notes(self) -> list[str]:
        notes = [f"Accuracy in per cent, by the {self.evaluator} evaluator."]
        if not self.columns:
            notes.append("The test split has no answers.")
        if any(line.seeds > 1 for line in self.lines):
            notes.append("With several seeds: the mean and the sample standard deviation.")
        if any(line.gain for line in self.lines):
            notes.append("A gain is in points, with its paired 95% interval.")
        if any(line.test_each_epoch for line in self.lines):
            notes.append(_WATCHED)
        return notes

    def cells(self, escape: Callable[[str], str], plus_minus: str = "±") -> list[list[str]]:
        """The header, then each line. `escape` is applied to whatever users wrote."""

        def figure(value: Figure | None) -> str:
            if value is None:
                return ""
            spread = "" if value.spread is None else f" {plus_minus} {value.spread:.2f}"
            return f"{value.mean:.2f}{spread}"

        columns = [("Run", [escape(_marked(line)) for line in self.lines])]
        for place, title in enumerate(self.columns):
            columns.append((escape(title), [figure(line.test[place]) for line in self.lines]))
        gains = [interval_text(line.gain) if line.gain else "" for line in self.lines]
        columns.append((escape(f"Gain over {self.baseline}"), gains))
        columns.append(("Validation", [figure(line.validation) for line in self.lines]))
        if any(line.seeds > 1 for line in self.lines):
            columns.append(("Seeds", [str(line.seeds or "") for line in self.lines]))
        filled = [[title, *cells] for title, cells in columns if any(cells)]
        return [list(row) for row in zip(*filled, strict=True)]

    def markdown(self) -> str:
        header, *lines = self.cells(markdown_text)
        rows = [f"| {' | '.join(cells)} |" for cells in (header, *lines)]
        rows.insert(1, "|---|" + "--:|" * (len(header) - 1))
        return "\n".join([*rows, "", " ".join(self.notes), ""])

    def latex(self) -> str:
        header, *rows = (" & ".join(cells) + r" \\" for cells in self.cells(latex_text, r"$\pm$"))
        trivial = sum(not line.seeds for line in self.lines)
        width = header.count(" & ") + 1
        footnote = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_WATCHED}}} \\"
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                *(f"% {note}" for note in self.notes),
                r"\begin{tabular}{l" + "r" * (width - 1) + "}",
                r"\toprule",
                header,
                *([r"\midrule", *rows[:trivial]] if trivial else []),
                r"\midrule",
                *rows[trivial:],
                r"\bottomrule",
                *([footnote] if _WATCHED in self.notes else []),
                r"\end{tabular}",
                "",
            ]
        )

    def csv(self) -> str:
        """With a number a cell."""
        titles = [title + part for title in [*self.columns, "Validation"] for part in ("", " sd")]
        gain = f"Gain over {self.baseline}", "Gain low", "Gain high"
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, ["Run", *titles, *gain, "Seeds", "Test each epoch"]))
        for line in self.lines:
            parts = [*line.test, line.validation or [None] * 2, line.gain or [None] * 3]
            numbers = ["" if value is None else f"{value:.2f}" for part in parts for value in part]
            watched = "yes" if line.test_each_epoch else "no"
            writer.writerow([spreadsheet_text(line.name), *numbers, line.seeds or "", watched])
        return text.getvalue()


def interval_text(interval: Interval) -> str:
    ends = "" if interval.low is None else f" [{interval.low:+.2f}, {interval.high:+.2f}]"
    return f"{interval.gain:+.2f}{ends}"


def tabulate(
    rows: dict[str, list[Run]], baseline: str, evaluator: str, comparison: Comparison | None
) -> Table:
    """The trivial baselines come first."""
    columns = comparison.columns if comparison else []

    def figures(answerer: Answerer) -> list[Figure]:
        return [_figure(answerer.figures(column)) for column in columns]

    trivial = comparison.trivial if comparison else {}
    lines = [Line(name, 0, figures(one), None, None, False) for name, one in trivial.items()]
    for name, runs in rows.items():
        test, gain = [], None
        if comparison:
            test = figures(comparison.rows[name])
        if comparison and name != baseline:
            gain = comparison.interval(comparison.rows[name], comparison.rows[baseline], columns[0])
        # Only the test split can be scored again, so another evaluator has no validation figure.
        held_out = [
            run.metrics.validation.overall
            for run in runs
            if run.metrics.validation and run.metrics.evaluator == evaluator
        ]
        validation = _figure(held_out) if len(held_out) == len(runs) else None
        watched = any(run.config.test_each_epoch for run in runs)
        lines.append(Line(name, len(runs), test, validation, gain, watched))
    return Table([column.title for column in columns], lines, baseline, evaluator)


def _figure(values: Sequence[float]) -> Figure:
    return Figure(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


def _marked(line: Line) -> str:
    return f"{line.name} †" if line.test_each_epoch else line.name
