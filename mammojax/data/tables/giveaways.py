"""Target leakage: columns that reveal the label, because they were filled in after the diagnosis.

A true predictor shifts the odds. A giveaway rules a class out: it restates the label, or has a code
or a gap that one class never has.
"""

import numpy as np
import pandas as pd

# A scale with more steps than this may well have pure ends, as Wisconsin's scores of 1 to 10 do.
_MOST_CODES, _MOST_VALUES = 4, 50
# Balanced accuracy at which codes, or the steps of a longer scale, restate the label.
_COPY_BY_CODES, _COPY_BY_SCALE = 0.97, 0.99
# The share of the other classes that has the codes which one class lacks: of a column with a few
# codes, and of one with many.
_REACH_OF_FEW, _REACH_OF_MANY = 0.1, 0.7
# A class still lacks a code that it has this much more rarely, which allows for slips of typing.
_SLIPS = 0.005
# And it would be expected to have so many by chance, which it misses once in a million times.
_EXPECTED = 14


def giveaway(codes: np.ndarray, numbers: np.ndarray | None, classes: np.ndarray) -> str | None:
    """How a column gives away the class, if it does.

    Args:
        codes: the number of each row's value, or -1 for a gap.
        numbers: each row's value, if the column holds numbers.
        classes: class numbers.
    """
    count, is_gap = codes.max() + 1, codes < 0
    if not classes.any():
        return None
    if is_gap.any():
        gaps = _table(is_gap, classes)
        if _rules_out(gaps, _REACH_OF_FEW) or _restates(gaps, _COPY_BY_CODES):
            return "it is filled in, or empty, for some classes only"
    if numbers is not None and _runs_with_sorted_classes(numbers, classes):
        return "it rises or falls along a table that is sorted by class"
    is_scale = numbers is not None and count > _MOST_CODES
    if count <= min(_MOST_VALUES, max(len(codes) / 5, classes.max() + 1)):
        table = _table(codes + 1, classes)
        if _restates(table, _COPY_BY_SCALE if is_scale else _COPY_BY_CODES):
            return "it restates the label"
        reach = _REACH_OF_FEW if count <= _MOST_CODES else _REACH_OF_MANY
        if not is_scale and _rules_out(table[1:], reach, table.sum(axis=0)):
            return "it has a value that a class never has"
    # Such as a tumour's size of 0.
    counts = np.bincount(codes[~is_gap])
    # A value far rarer than the rarest class cannot stand for one.
    is_common = is_scale and counts.max() >= 0.9 * np.bincount(classes).min()
    if is_common and _restates(_table(codes == counts.argmax(), classes), _COPY_BY_CODES):
        return "one of its values restates the label"
    return None


def _table(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Counts, as (values, classes)."""
    width = classes.max() + 1
    counts = np.bincount(codes * width + classes, minlength=(int(codes.max()) + 1) * width)
    return counts.reshape(-1, width)


def _restates(table: np.ndarray, accuracy: float) -> bool:
    """Whether the values tell each class from the rest, on average."""
    own, rest = table, table.sum(axis=1, keepdims=True) - table
    reached = np.maximum(own / own.sum(axis=0), rest / rest.sum(axis=0)).sum(axis=0) / 2
    is_exact = (table > 0).sum(axis=0).max() == (table > 0).sum(axis=1).max() == 1
    has_power = np.minimum(own.sum(axis=0), rest.sum(axis=0)) >= 10
    return bool(is_exact or (has_power.any() and reached[has_power].mean() >= accuracy))


def _rules_out(table: np.ndarray, reach: float, sizes: np.ndarray | None = None) -> bool:
    """Whether some class lacks values that `reach` of another class has."""
    sizes = table.sum(axis=0) if sizes is None else sizes
    rates = table / sizes
    expected = np.outer(table.sum(axis=1), sizes) / sizes.sum()
    lacks = (rates <= _SLIPS * rates.max(axis=1, keepdims=True)) & (expected >= _EXPECTED)
    return bool((lacks.T @ rates).max() >= reach)


def _runs_with_sorted_classes(numbers: np.ndarray, classes: np.ndarray) -> bool:
    changes = np.count_nonzero(classes[1:] != classes[:-1])
    if changes > max(3 * classes.max(), len(classes) / 50):
        return False
    steps = np.sign(np.diff(numbers))
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    is_steady = min(rises, falls) <= 0.05 * max(rises, falls) and max(rises, falls) >= 10
    return bool(is_steady and len(pd.unique(numbers)) >= 10)
