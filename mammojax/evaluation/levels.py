"""From images to breasts, exams and patients, by a rule that the number of views does not sway.

The rule is the median. A maximum grows with the number of views, and so does a mean of skewed
probabilities; where patients with cancer have more images, either would score the count.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

LEVELS = ("breast", "exam", "patient")
# Keeps one view with a probability of 0 from outvoting the other.
_MARGIN = 1e-4

# Each sample's running number at each level, or None where the data has no such level.
Hierarchy = Mapping[str, np.ndarray | None]


def combine_probabilities(
    probabilities: np.ndarray, hierarchy: Hierarchy, level: str
) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each unit of `level`, and its (units, classes) probabilities.

    The middle two of an even number are averaged as log-odds.

    >>> views = np.array([[0.9, 0.1], [0.5, 0.5], [0.3, 0.7]])
    >>> rows, combined = combine_probabilities(views, {"breast": np.array([0, 0, 1])}, "breast")
    >>> rows.tolist(), combined.round(2).tolist()
    ([0, 2], [[0.75, 0.25], [0.3, 0.7]])
    """
    return _by_median(probabilities.astype(float), hierarchy, level, _mean_odds)


def combine_scores(
    scores: np.ndarray, hierarchy: Hierarchy, level: str
) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each unit of `level`, and the median of its (samples, columns) scores."""
    return _by_median(scores, hierarchy, level, lambda low, high: (low + high) / 2)


def _by_median(
    values: np.ndarray,
    hierarchy: Hierarchy,
    level: str,
    middle: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Level by level, so a breast counts once in its exam, and an exam once in its patient."""
    rows = np.arange(len(values))
    names = LEVELS[: LEVELS.index(level) + 1]
    units = [own for name in names if (own := hierarchy.get(name)) is not None]
    for step in range(len(units)):
        grouped = pd.DataFrame(values).groupby([own[rows] for own in units[step:]], sort=False)
        values = middle(*(grouped.quantile(0.5, own).to_numpy() for own in ("lower", "higher")))
        rows = rows[grouped.cumcount().to_numpy() == 0]
    return rows, values


def _mean_odds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # sqrt((low + m)(high + m)) - m, in a form that keeps the order of the tiniest probabilities.
    root = np.sqrt((low + _MARGIN) * (high + _MARGIN))
    means = np.where(low == high, low, (low * high + _MARGIN * (low + high)) / (root + _MARGIN))
    # Every class's median is 0 when three views are sure of three classes.
    means[means.sum(axis=1) < _MARGIN] += 1
    totals = means.sum(axis=1, keepdims=True)
    # Dividing by a sum that is 1 but for rounding would break ties.
    return np.where(abs(totals - 1) < 1e-6, means, means / totals)
