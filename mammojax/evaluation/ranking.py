"""The ROC curve of one set of scores, under many weightings of the groups at once."""

from typing import NamedTuple

import numpy as np

AT_SPECIFICITY = {"sensitivity_at_90_specificity": 0.9, "sensitivity_at_95_specificity": 0.95}


class Counts(NamedTuple):
    """Each has a row for each weighting. Positive samples run from the highest score down.

    Attributes:
        own: the weight of each positive sample.
        false_calls: for each of them, the weight of the negative samples that score as high.
        negatives: the weight before each negative sample, and last that of all.
    """

    own: np.ndarray
    false_calls: np.ndarray
    negatives: np.ndarray


class Ranking:
    """`groups` has the column of the weights that each sample takes."""

    def __init__(self, is_positive: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> None:
        order = np.argsort(-scores)
        positives, negatives = order[is_positive[order]], order[~is_positive[order]]
        self._positives, self._negatives = groups[positives], groups[negatives]
        own, others = -scores[positives], -scores[negatives]
        # For each positive sample: how many score higher, or at least as high.
        self._false_above = np.searchsorted(others, own, "left")
        self._false_calls = np.searchsorted(others, own, "right")
        self._true_calls = np.searchsorted(own, own, "right")
        self._has_ties = bool((self._false_above != self._false_calls).any())

    def counts(self, weights: np.ndarray) -> Counts:
        negatives = _running(_taken(weights, self._negatives))
        false_calls = _taken(negatives, self._false_calls).astype(float)
        return Counts(_taken(weights, self._positives), false_calls, negatives)

    @np.errstate(divide="ignore", invalid="ignore")
    def auc(self, counts: Counts) -> np.ndarray:
        shares = counts.own.astype(float)
        lost = np.vecdot(shares, counts.false_calls)
        if self._has_ties:
            lost = (lost + np.vecdot(shares, _taken(counts.negatives, self._false_above))) / 2
        return 1 - lost / (shares.sum(axis=1) * counts.negatives[:, -1])

    @np.errstate(divide="ignore", invalid="ignore")
    def metrics(self, weights: np.ndarray) -> list[np.ndarray]:
        """The sensitivity at each of `AT_SPECIFICITY`, the average precision and the AUC."""
        counts = self.counts(weights)
        found = _running(counts.own)
        true_calls = _taken(found, self._true_calls).astype(float)
        true_calls /= true_calls + counts.false_calls + 1e-300
        sensitivities = [_sensitivity(counts, found, own) for own in AT_SPECIFICITY.values()]
        return [*sensitivities, np.vecdot(counts.own, true_calls) / found[:, -1], self.auc(counts)]

    @np.errstate(divide="ignore", invalid="ignore")
    def sensitivities(self, weights: np.ndarray, false_rates: np.ndarray) -> np.ndarray:
        """(weightings, false_rates): the ROC curve's height. Across ties it is a straight line."""
        counts = self.counts(weights)
        found, ends = _running(counts.own), np.unique(self._true_calls)
        firsts = np.append(0, ends[:-1])
        # The corners before and after each set of positive samples with one score.
        xs = np.column_stack([self._false_above[firsts], self._false_calls[firsts]]).ravel()
        ys = np.column_stack([firsts, ends]).ravel()
        x = _taken(counts.negatives, np.append(0, xs)) / counts.negatives[:, -1:]
        y = _taken(found, np.append(0, ys)) / found[:, -1:]
        return np.array([np.interp(false_rates + 1e-12, *own) for own in zip(x, y, strict=True)])

    @np.errstate(divide="ignore", invalid="ignore")
    def specificities(self, weights: np.ndarray, to_find: np.ndarray) -> np.ndarray:
        """The highest specificity that finds each (weightings, cuts) weight of positive samples."""
        counts = self.counts(weights)
        needed = [np.searchsorted(*own) for own in zip(_running(counts.own), to_find, strict=True)]
        false_calls = np.pad(counts.false_calls, ((0, 0), (1, 0)))
        return (
            1 - np.take_along_axis(false_calls, np.array(needed), axis=1) / counts.negatives[:, -1:]
        )


def _sensitivity(counts: Counts, found: np.ndarray, specificity: float) -> np.ndarray:
    allowed = counts.negatives[:, -1:] * (1 - specificity) + 1e-9
    reached = np.count_nonzero(counts.false_calls <= allowed, axis=1)
    share = found[np.arange(len(found)), reached] / found[:, -1]
    return np.where(counts.negatives[:, -1] > 0, share, np.nan)


def _taken(weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return weights.take(columns, axis=1, mode="clip")  # The mode that checks no bounds is faster.


def _running(weights: np.ndarray) -> np.ndarray:
    """The weight before each place in a row, and last the total."""
    before = np.zeros((len(weights), weights.shape[1] + 1), weights.dtype)
    np.cumsum(weights, axis=1, dtype=weights.dtype, out=before[:, 1:])
    return before
