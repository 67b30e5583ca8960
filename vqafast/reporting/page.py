"""The report as one HTML page, which has no script and loads nothing."""

import base64
from typing import Any, NamedTuple

import jinja2

from vqafast.reporting import curves, priors
from vqafast.reporting.comparison import Comparison
from vqafast.reporting.corrections import corrections
from vqafast.reporting.escaping import one_line
from vqafast.reporting.intervals import Interval
from vqafast.reporting.runs import Run
from vqafast.reporting.table import Table, interval_text


class _Gains(NamedTuple):
    """Each column's rival, and each row's gain over it."""

    rivals: list[str]
    rows: dict[str, list[Interval]]


def render_page(
    title: str, rows: dict[str, list[Run]], table: Table, comparison: Comparison | None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vqafast.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": _text,
        "count": "{:,}".format,
        "interval": interval_text,
        "base64": lambda text: base64.b64encode(text.encode()).decode(),
    }
    return environment.get_template("page.html").render(
        title=title,
        rows=rows,
        table=table,
        cells=table.cells(one_line),
        plot=curves,
        accuracy_charts=curves.accuracy_charts(rows),
        loss_charts=curves.loss_charts(rows),
        differences=_differences(rows),
        several_datasets=len({runs[0].config.fingerprint for runs in rows.values()} - {""}) > 1,
        comparison=comparison,
        **(_about_the_answers(comparison) if comparison else {}),
    )


def _about_the_answers(comparison: Comparison) -> dict[str, Any]:
    rows, columns, baseline = comparison.rows, comparison.columns, comparison.baseline
    strongest = list(map(comparison.strongest_trivial, columns))
    over_baseline = {
        name: [comparison.interval(row, rows[baseline], column) for column in columns]
        for name, row in rows.items()
        if name != baseline
    }
    over_trivial = {
        name: [
            comparison.interval(row, comparison.trivial[rival], column)
            for rival, column in zip(strongest, columns, strict=True)
        ]
        for name, row in rows.items()
    }
    predictions = {name: row.answers for name, row in rows.items()}
    return {
        "over_baseline": _Gains([], over_baseline),
        "over_trivial": _Gains(strongest, over_trivial),
        "least_share": priors.LEAST_SHARE,
        "distributions": priors.distributions(
            comparison.data.vocabulary, comparison.train, comparison.test, predictions
        ),
        "corrections": corrections(comparison),
    }


def _differences(rows: dict[str, list[Run]]) -> set[str]:
    """The recipe keys whose values are not the same in all the rows that have them."""
    first: dict[str, Any] = {}
    trained = (runs[0].config for runs in rows.values() if runs[0].config.dataset)
    settings = (pair for config in trained for pair in config.recipe.items())
    return {key for key, value in settings if first.setdefault(key, value) != value}


def _text(value: object, most: int = 200) -> str:
    text = one_line(str(value))
    return text if len(text) <= most else text[: most - 1] + "…"
