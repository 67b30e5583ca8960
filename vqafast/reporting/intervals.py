"""The interval of the difference between two rows, paired question by question."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
LEAST_IMAGES = 10
# From here on Student's distribution is the normal one, to three digits.
_MOST_FREEDOM = 2000


class Interval(NamedTuple):
    """In points. It has no ends where there are too few images to estimate them."""

    gain: float
    low: float | None
    high: float | None


def paired_interval(
    scores: NDArray[np.floating], baseline: NDArray[np.floating], images: NDArray[np.integer]
) -> Interval:
    """`scores` and `baseline` are [seeds, questions], from 0 to 1; `images` is [questions].

    The variance is that of drawing other images, each with all of its questions, plus that of
    drawing other seeds for a row that has several. Its degrees of freedom are Satterthwaite's.
    """
    differences = 100 * (scores.mean(0, np.float64) - baseline.mean(0, np.float64))
    gain = float(differences.mean())
    clusters = int(np.count_nonzero(np.bincount(images)))
    if clusters < LEAST_IMAGES:
        return Interval(gain, None, None)
    excess = np.bincount(images, differences - gain)
    parts = [((excess**2).sum() * clusters / (clusters - 1) / len(images) ** 2, clusters - 1)]
    for row in (scores, baseline):
        if len(row) > 1:
            parts.append((np.var(100 * row.mean(1, np.float64), ddof=1) / len(row), len(row) - 1))
    variance = sum(part for part, _ in parts)
    if not variance:
        return Interval(gain, gain, gain)
    freedom = 1 / sum((part / variance) ** 2 / count for part, count in parts)
    reach = float(student_quantile(freedom) * np.sqrt(variance))
    return Interval(gain, gain - reach, gain + reach)


def student_quantile(freedom: float) -> float:
    """The t that holds CONFIDENCE between -t and t.

    With t = sqrt(freedom) tan(angle), the angle's density goes as cos(angle)^(freedom - 1).
    """
    freedom = min(freedom, _MOST_FREEDOM)
    edges = np.linspace(0, np.pi / 2, 4097)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:])))
