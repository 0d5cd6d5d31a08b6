"""A numeric column, such as age, as a few bands with round edges."""

import itertools

import numpy as np
import pandas as pd

_MOST_BANDS = 6


def in_bands(values: np.ndarray) -> pd.Categorical:
    """Ordered names, with "" for NaN. A column of few values keeps them.

    >>> in_bands(np.arange(40.0, 80)).categories.tolist()
    ['under 50', '50 to under 60', '60 to under 70', '70 or more', '']
    """
    is_known = np.isfinite(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= _MOST_BANDS:
        edges, names = distinct[1:], [f"{value:.12g}" for value in distinct]
    else:
        edges = _round_edges(values[is_known], distinct)
        words = [f"{edge:.12g}" for edge in edges]
        between = [f"{low} to under {high}" for low, high in itertools.pairwise(words)]
        names = [f"under {words[0]}", *between, f"{words[-1]} or more"]
    codes = np.where(is_known, np.searchsorted(edges, values, "right"), len(names))
    return pd.Categorical.from_codes(codes, [*names, ""], ordered=True)


def _round_edges(values: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Multiples of 1, 2 or 5 times a power of ten, within the middle 90% of the values."""
    low, high = np.percentile(values, [5, 95])
    if low == high:
        low, high = distinct[[0, -1]]
    power = int(np.floor(np.log10(high - low))) - 1
    for step in np.array([1, 2, 5, 10, 20, 50]) * 10.0**power:
        edges = np.arange(np.floor(low / step) + 1, np.floor(high / step) + 1) * step
        if len(edges) < _MOST_BANDS:
            break
    return edges.round(-power) + 0.0
