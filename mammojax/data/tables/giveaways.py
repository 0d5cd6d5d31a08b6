"""Target leakage: columns that reveal the label, because they were filled in after the diagnosis.

A true predictor shifts the odds. A giveaway rules a class out: it restates the label, or has a code
or a gap that one class never has.
"""

import numpy as np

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


def giveaways(codes: np.ndarray, numbers: np.ndarray, classes: np.ndarray) -> list[str]:
    """How each column gives away the class, or "".

    Args:
        codes: (columns, rows): the running number of each value, or -1 for a gap.
        numbers: (columns, rows): the values, or all NaN for a column of words.
        classes: class numbers.
    """
    if not classes.any():
        return [""] * len(codes)
    count, is_gap = codes.max(axis=1) + 1, codes < 0
    is_scale = ~np.isnan(numbers).all(axis=1) & (count > _MOST_CODES)
    is_coded = count <= min(_MOST_VALUES, max(len(classes) / 5, classes.max() + 1))
    gaps, table = _tables(is_gap, classes), _tables((codes + 1) * is_coded[:, None], classes)
    reach = np.where(count <= _MOST_CODES, _REACH_OF_FEW, _REACH_OF_MANY)
    counts = _tables(codes + 1, np.zeros_like(classes))[:, 1:, 0]
    # A value far rarer than the rarest class cannot stand for one.
    is_common = is_scale & (counts.max(axis=1) >= 0.9 * np.bincount(classes).min())
    commonest = _tables(codes == counts.argmax(axis=1)[:, None], classes)
    reasons = {
        "it is filled in, or empty, for some classes only": is_gap.any(axis=1)
        & (_rules_out(gaps, _REACH_OF_FEW, classes) | _restates(gaps, _COPY_BY_CODES)),
        "it rises or falls along a table that is sorted by class": (
            count + is_gap.any(axis=1) >= 10
        )
        & _runs_with_sorted_classes(numbers, classes),
        "it restates the label": is_coded
        & _restates(table, np.where(is_scale, _COPY_BY_SCALE, _COPY_BY_CODES)),
        "it has a value that a class never has": is_coded
        & ~is_scale
        & _rules_out(table[:, 1:], reach, classes),
        # Such as a tumour's size of 0.
        "one of its values restates the label": is_common & _restates(commonest, _COPY_BY_CODES),
    }
    return np.select(list(reasons.values()), list(reasons), "").tolist()


def _tables(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Counts, as (columns, values, classes)."""
    shape = len(codes), max(2, int(codes.max()) + 1), classes.max() + 1
    places = (np.arange(len(codes))[:, None] * shape[1] + codes) * shape[2] + classes
    return np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape)


def _restates(tables: np.ndarray, accuracy: np.ndarray | float) -> np.ndarray:
    """Whether the values tell each class from the rest, on average."""
    own, rest = tables, tables.sum(axis=2, keepdims=True) - tables
    sizes, other_sizes = own[0].sum(axis=0), rest[0].sum(axis=0)
    reached = np.maximum(own / sizes, rest / other_sizes).sum(axis=1) / 2
    is_exact = np.all([(tables > 0).sum(axis).max(axis=1) == 1 for axis in (1, 2)], axis=0)
    if not (has_power := np.minimum(sizes, other_sizes) >= 10).any():
        return is_exact
    return is_exact | (reached[:, has_power].mean(axis=1) >= accuracy)


def _rules_out(tables: np.ndarray, reach: np.ndarray | float, classes: np.ndarray) -> np.ndarray:
    """Whether some class lacks values that `reach` of another class has."""
    sizes = np.bincount(classes)
    rates, expected = tables / sizes, tables.sum(axis=2, keepdims=True) * sizes / len(classes)
    lacks = (rates <= _SLIPS * rates.max(axis=2, keepdims=True)) & (expected >= _EXPECTED)
    return (lacks.mT @ rates).max(axis=(1, 2)) >= reach


def _runs_with_sorted_classes(numbers: np.ndarray, classes: np.ndarray) -> np.ndarray:
    changes = np.count_nonzero(classes[1:] != classes[:-1])
    if changes > max(3 * classes.max(), len(classes) / 50):
        return np.zeros(len(numbers), bool)
    steps = np.diff(numbers)
    fewer, more = np.sort([(steps > 0).sum(axis=1), (steps < 0).sum(axis=1)], axis=0)
    return (fewer <= 0.05 * more) & (more >= 10)
