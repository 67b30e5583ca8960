"""Lays out what the runs logged each epoch, as line charts."""

import math
from collections.abc import Callable, Iterable
from itertools import zip_longest
from statistics import fmean
from typing import NamedTuple

from vqafast.reporting.runs import Epoch, Run

# The plot's corners within the chart's picture.
LEFT, RIGHT, TOP, BOTTOM = 46, 350, 10, 180

Points = list[tuple[float, float]]


class Curve(NamedTuple):
    name: str
    style: int
    points: Points


class Chart(NamedTuple):
    """In the picture's coordinates. A tick is its place and its label."""

    title: str
    curves: list[Curve]
    epoch_ticks: list[tuple[float, str]]
    value_ticks: list[tuple[float, str]]


def accuracy_charts(rows: dict[str, list[Run]]) -> list[Chart]:
    """A curve a row."""
    measures: dict[str, Callable[[Epoch], float | None]] = {
        "Validation accuracy (%)": lambda epoch: epoch.validation,
        "Test accuracy (%), scored after each epoch": lambda epoch: epoch.test_each_epoch,
    }
    return _charts(
        (title, {name: _means(runs, measure) for name, runs in rows.items()})
        for title, measure in measures.items()
    )


def loss_charts(rows: dict[str, list[Run]]) -> list[Chart]:
    """A chart a row, since methods' losses have no common scale, and a curve a term."""

    def term(name: str) -> Callable[[Epoch], float | None]:
        return lambda epoch: epoch.losses.get(name)

    def curves(runs: list[Run]) -> dict[str, Points]:
        used = (name for epoch in runs[0].epochs for name, loss in epoch.losses.items() if loss)
        return {name: _means(runs, term(name)) for name in dict.fromkeys(used)}

    return _charts((f"Losses of {name}", curves(runs)) for name, runs in rows.items())


def _means(runs: list[Run], measure: Callable[[Epoch], float | None]) -> Points:
    by_epoch = zip_longest(*(map(measure, run.epochs) for run in runs))
    logged = ([value for value in seeds if value is not None] for seeds in by_epoch)
    return [(epoch, fmean(values)) for epoch, values in enumerate(logged, 1) if values]


def _charts(titled: Iterable[tuple[str, dict[str, Points]]]) -> list[Chart]:
    return [_chart(title, curves) for title, curves in titled if any(curves.values())]


def _chart(title: str, curves: dict[str, Points]) -> Chart:
    epochs, values = zip(*(point for points in curves.values() for point in points), strict=True)
    last, ticks = max(epochs), _round_numbers(min(values), max(values))

    def x(epoch: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * epoch / last, 1)

    def y(value: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    placed = [
        Curve(name, style, [(x(epoch), y(value)) for epoch, value in points])
        for style, (name, points) in enumerate(curves.items())
        if points
    ]
    whole = [tick for tick in _round_numbers(0, max(last, 5)) if tick <= last]
    return Chart(
        title,
        placed,
        [(x(tick), f"{tick:g}") for tick in whole],
        [(y(tick), f"{tick:g}") for tick in ticks],
    )


def _round_numbers(low: float, high: float) -> list[float]:
    """A few evenly spaced ones that enclose both."""
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    least = (high - low) / 6
    decade = 10 ** math.floor(math.log10(least))
    step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= least)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]
