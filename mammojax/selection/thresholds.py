"""The threshold that reaches a chosen sensitivity, from the training set alone."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import special
from sklearn.pipeline import Pipeline

from mammojax.errors import InputError
from mammojax.selection import splits

_INNER_FOLDS = 3
# Inner folds are fitted until their scores hold this many of the misses that are allowed.
_MISSES_TO_SEE = 2
# A training set of images, or of more values than this, is fitted only once more.
_CHEAP_VALUES = 500_000
# An inner fit keeps this many rows, and groups of each class, since a model may split them again.
_FEWEST_ROWS, _FEWEST_GROUPS = 6, 2


@runtime_checkable
class HoldsOut(Protocol):
    held_out_: tuple[np.ndarray, np.ndarray] | None
    """Rows of the training set that the estimator was not fitted on, and their probabilities."""


class OperatingPoint(NamedTuple):
    """A sample is flagged if its probability of the positive class is at least `threshold`."""

    threshold: float
    sensitivity: float
    """That was aimed at."""
    source: str
    """Of the scores that set it: "held out", "cross-fitted" or "out of fold"."""


class Scores(NamedTuple):
    rows: np.ndarray
    probabilities: np.ndarray
    source: str

    def operating_point(self, y: np.ndarray, positive: int, sensitivity: float) -> OperatingPoint:
        own = self.probabilities[y[self.rows] == positive, positive]
        return OperatingPoint(sensitive_threshold(own, sensitivity), sensitivity, self.source)


def sensitive_threshold(scores: np.ndarray, sensitivity: float) -> float:
    """What a new positive sample reaches with a chance of `sensitivity`, given others' `scores`.

    A new score falls under the k-th lowest of n with a chance of at most k / (n + 1). Where even
    the lowest is too high, a normal prediction bound on the logits goes further down.

    >>> sensitive_threshold(np.arange(1, 100) / 100, 0.95)
    0.05
    """
    rank = int((len(scores) + 1) * (1 - sensitivity) + 1e-9)
    if rank:
        return float(np.sort(scores)[rank - 1])
    if len(scores) < 2:
        return 0.0
    logits = special.logit(np.clip(scores, 1e-9, 1 - 1e-9, dtype=float))
    spread = logits.std(ddof=1) * np.sqrt(1 + 1 / len(scores))
    bound = logits.mean() - special.stdtrit(len(scores) - 1, sensitivity) * spread
    return float(min(scores.min(), special.expit(bound)))


def held_out_scores(fitted: Any) -> Scores | None:
    """The scores of the samples that a fit held out, if it did."""
    while isinstance(fitted, Pipeline):
        fitted = fitted[-1]
    if not isinstance(fitted, HoldsOut) or fitted.held_out_ is None:
        return None
    return Scores(*fitted.held_out_, "held out")


def training_scores(
    fitted: Any,
    refit: Callable[[np.ndarray], Any],
    X: Any,
    y: np.ndarray,
    groups: np.ndarray,
    positive: int,
    sensitivity: float,
    seed: int,
) -> Scores:
    """Probabilities for some of the rows that `fitted` was given, as if they were new.

    These are the samples that it held out or, failing those, inner folds of a refitted model.
    A training set with no group to spare gives no scores, and so a threshold that flags all.

    Args:
        refit: rows of `X` -> the same model, fitted on those.
    """
    if scores := held_out_scores(fitted):
        return scores
    is_costly = len(X.shape) > 2 or np.prod(X.shape) > _CHEAP_VALUES
    rows, parts = np.arange(0), [np.empty((0, y.max() + 1))]
    for train, held_out in _inner_splits(y, groups, positive, seed):
        try:
            parts.append(refit(train).predict_proba(X[held_out]))
        except ValueError as error:
            raise InputError(
                f"setting its threshold needs a fit on {len(train)} of the {len(y)} training "
                f"samples, which failed: {error}"
            ) from error
        rows = np.append(rows, held_out)
        misses = (y[rows] == positive).sum() * (1 - sensitivity)
        if misses >= _MISSES_TO_SEE or is_costly:
            break
    return Scores(rows, np.vstack(parts), "cross-fitted")


def _inner_splits(
    y: np.ndarray, groups: np.ndarray, positive: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to train on and rows to score. A class with no group to spare always trains."""

    def groups_by_class(rows: np.ndarray) -> np.ndarray:
        return np.array([len(set(groups[rows][y[rows] == label])) for label in range(y.max() + 1)])

    everything = np.arange(len(y))
    counts = groups_by_class(everything)
    spare = np.flatnonzero(~np.isin(groups, groups[counts[y] <= _FEWEST_GROUPS]))
    if positive not in y[spare]:
        return
    for _, scored in splits.inner_splits(y[spare], groups[spare], _INNER_FOLDS, seed):
        train = np.delete(everything, spare[scored])
        keeps_classes = groups_by_class(train) >= np.minimum(counts, _FEWEST_GROUPS)
        if len(train) >= _FEWEST_ROWS and keeps_classes.all():
            yield train, spare[scored]
