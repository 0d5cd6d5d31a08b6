"""A panel: hundreds of columns of whole numbers, such as a count or a genotype for each gene.

An id may hide among them under any name, but weighing each as a clue is slow, and some would pass
by chance. So all are screened at once, and only those that stand out in some way are weighed.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

_FEWEST_COLUMNS = 100
_KEPT_BY_EACH_SIGN = 8
_COLUMNS_COMPARED = 24
# So many columns of numbers so long may all be ids.
_MOST_CODES, _LONG = 4, 10_000
_CELLS_AT_ONCE = 2**17
FEWEST_VALUES = 10
"""A column of numbers with fewer distinct values is no clue."""


class Panel(NamedTuple):
    amounts: frozenset[str] = frozenset()
    """The columns whose values show no sign of an id."""
    size: int = 1
    """The number of columns from which the others were picked."""
    recurrence: float = 1
    """The rows that usually share a value in its columns of long numbers: 1, but for copies."""


def find_panel(numbers: pd.DataFrame, cells: pd.DataFrame, classes: np.ndarray) -> Panel:
    """
    Args:
        numbers: the columns that hold whole numbers and NaN alone.
        cells: the sheet's text.
    """
    if numbers.shape[1] <= _FEWEST_COLUMNS:
        return Panel()
    values = numbers.to_numpy().T
    ordered = np.sort(values)
    distinct = (np.diff(ordered) > 0).sum(axis=1) + 1
    is_varied, is_long = distinct >= FEWEST_VALUES, ordered[:, 0] >= _LONG
    names = numbers.columns[is_varied]
    if len(names) <= _FEWEST_COLUMNS:
        return Panel(frozenset(numbers.columns[~is_varied]))
    shared = (~np.isnan(values[is_long])).sum(axis=1) / distinct[is_long]
    recurrence = float(np.median(shared)) if len(shared) > _MOST_CODES else 1
    values = values[is_varied]
    compared = np.nan_to_num(values[:: len(values) // _COLUMNS_COMPARED])
    looks = rankdata(compared, axis=1).astype(np.float32)
    parts = np.array_split(values, min(len(values), 1 + values.size // _CELLS_AT_ONCE))
    signs = np.hstack([_signs(part, classes, looks) for part in parts])
    best = np.argsort(-signs, kind="stable")[:, :_KEPT_BY_EACH_SIGN]
    starts = cells.head(50)[names].to_numpy(object).astype("U2")
    is_padded = np.isin(starts, [f"0{digit}" for digit in range(10)]).any(axis=0)
    kept = {*names[best.ravel()], *names[is_padded]}
    return Panel(frozenset(numbers.columns) - kept, len(names), recurrence)


def _signs(values: np.ndarray, classes: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """(columns, rows) -> (signs, columns): each is large for some kind of id."""
    # Shuffled, so that ties do not keep the order of a table that is sorted by class.
    shuffled = np.random.default_rng(0).permutation(values.shape[1])
    order = shuffled[np.argsort(values[:, shuffled])]
    ordered = np.take_along_axis(values, order, axis=1)
    gaps, steps = np.diff(ordered), np.diff(values)
    equal, next_to = gaps == 0, gaps > 0
    ties, distinct = equal.sum(axis=1), next_to.sum(axis=1) + 1
    filled, places = ties + distinct, np.arange(1, values.shape[1])
    earlier_equals = places - np.maximum.accumulate(places * ~equal, axis=1)
    effective = filled**2 / (filled + 2 * earlier_equals.sum(axis=1))
    low, high = np.nanmin(values, axis=1), np.nanmax(values, axis=1)

    def closeness(distances: np.ndarray) -> np.ndarray:
        """Of rows with equal values, beyond those with neighbouring ones, in standard errors."""
        same = (distances * equal).sum(axis=1) / ties.clip(1)
        near = (distances * next_to).sum(axis=1) / (distinct - 1)
        size = np.sqrt(ties * distinct / filled) * (effective >= FEWEST_VALUES - 1)
        return (near - same) * size / distances.std(axis=1).clip(1e-9)

    unlikeness = np.sum([np.abs(np.diff(own[order])) for own in looks], axis=0)
    return np.stack(
        [
            closeness(np.diff(classes[order]) != 0),
            closeness(unlikeness),
            # A counter; a patient's rows in a block; a series; values that recur evenly.
            (steps == 1).mean(axis=1),
            (steps == 0).mean(axis=1) - 1 / effective,
            effective / (high - low + 1),
            ties / filled * (effective / distinct) ** 4,
            # Far apart, yet recurring; long, like a date.
            ties / filled * np.log(high - low) * effective / distinct,
            low,
        ]
    )
