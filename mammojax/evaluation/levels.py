"""From images to breasts, exams and patients, by a rule that the number of views does not sway.

The rule is the median. A maximum grows with the number of views, and so does a mean of skewed
probabilities; where patients with cancer have more images, either would score the count.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import expit, logit

LEVELS = ("breast", "exam", "patient")
# Keeps the log-odds of 0 and 1 finite.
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
    scale = 1 + 2 * _MARGIN
    log_odds = logit((probabilities.astype(float) + _MARGIN) / scale)
    rows, medians = combine_scores(log_odds, hierarchy, level)
    # Each class's median may be 0, as when three views are sure of three classes.
    combined = (expit(medians) * scale - _MARGIN).clip(1e-15)
    # Rounding keeps ties tied.
    return rows, (combined / combined.sum(axis=1, keepdims=True)).round(14)


def combine_scores(
    scores: np.ndarray, hierarchy: Hierarchy, level: str
) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each unit of `level`, and the median of its (samples, columns) scores.

    Medians are taken level by level, so a breast counts once in its exam however many views it
    has, and an exam once in its patient.
    """
    rows = np.arange(len(scores))
    names = LEVELS[: LEVELS.index(level) + 1]
    units = [own for name in names if (own := hierarchy.get(name)) is not None]
    for step in range(len(units)):
        grouped = pd.DataFrame(scores).groupby([own[rows] for own in units[step:]], sort=False)
        scores, rows = grouped.median().to_numpy(), rows[grouped.cumcount().to_numpy() == 0]
    return rows, scores
