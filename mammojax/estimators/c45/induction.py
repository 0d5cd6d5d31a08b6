"""Growing and pruning a C4.5 tree."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

# Differences below this are rounding, and the first of the candidates wins.
_TIE = 1e-6
# A feature may fall this short of the mean gain, and a simpler tree may err this much more.
_GAIN_SLACK, _ERROR_SLACK = 1e-3, 0.1
# Features are searched in blocks of about this many numbers.
_BLOCK = 2**21
# Real trees are far shallower; Python's recursion limit is the reason.
_MAX_DEPTH = 250


class Cases(NamedTuple):
    """Samples at a node. A weight is fractional once a tested value was missing."""

    rows: np.ndarray
    weights: np.ndarray

    def divide(
        self, values: np.ndarray, threshold: float, shares: np.ndarray | None = None
    ) -> list["Cases"]:
        """Both sides of a test. Missing values are shared out by `shares`, or as the known are."""
        sides, missing = [values <= threshold, values > threshold], np.isnan(values)
        if shares is None:
            known = np.array([self.weights[side].sum() for side in sides])
            shares = known / known.sum()
        weights = [
            self.weights * (side + missing * share)
            for side, share in zip(sides, shares, strict=True)
        ]
        return [Cases(self.rows[weight > 0], weight[weight > 0]) for weight in weights]


@dataclass
class Node:
    counts: np.ndarray
    feature: int = -1
    threshold: float = math.nan
    children: tuple["Node", ...] = ()

    def training_errors(self) -> float:
        if self.children:
            return sum(child.training_errors() for child in self.children)
        return _errors(self.counts)


@dataclass(frozen=True)
class Inducer:
    """`X` is (samples, features), and `truth` is (samples, classes), one-hot."""

    X: np.ndarray
    truth: np.ndarray
    min_samples_leaf: float
    confidence: float

    def grow(self, cases: Cases, depth: int = 0) -> Node:
        leaf = Node(self._counts(cases))
        test = (
            self._best_test(cases) if _errors(leaf.counts) > _TIE and depth < _MAX_DEPTH else None
        )
        if test is None:
            return leaf
        node = Node(leaf.counts, *test)
        node.children = tuple(self.grow(side, depth + 1) for side in self._sides(node, cases))
        return node if node.training_errors() < leaf.training_errors() - 1e-3 else leaf

    def prune(self, node: Node, cases: Cases) -> float:
        """Prune in place, bottom up, and return the errors expected of what remains."""
        node.counts = self._counts(cases)
        as_leaf = self._expected_errors(node.counts)
        if not node.children:
            return as_leaf
        sides = self._sides(node, cases)
        as_tree = sum(self.prune(*pair) for pair in zip(node.children, sides, strict=True))
        largest = max(reversed(node.children), key=lambda child: child.counts.sum())
        as_raised = self._errors_with(largest, cases)
        if as_leaf <= min(as_tree, as_raised) + _ERROR_SLACK:
            node.children = ()
            return as_leaf
        if as_raised <= as_tree + _ERROR_SLACK:
            node.feature, node.threshold, node.children = (
                largest.feature,
                largest.threshold,
                largest.children,
            )
            return self.prune(node, cases)
        return as_tree

    def _counts(self, cases: Cases) -> np.ndarray:
        return cases.weights @ self.truth[cases.rows]

    def _sides(self, node: Node, cases: Cases) -> list[Cases]:
        return cases.divide(self.X[cases.rows, node.feature], node.threshold)

    def _errors_with(self, node: Node, cases: Cases) -> float:
        """The errors expected of a subtree, were it given these cases."""
        if not node.children:
            return self._expected_errors(self._counts(cases))
        pairs = zip(node.children, self._sides(node, cases), strict=True)
        return sum(self._errors_with(*pair) for pair in pairs)

    def _expected_errors(self, counts: np.ndarray) -> float:
        """The upper confidence bound on a leaf's errors."""
        total, errors = float(counts.sum()), _errors(counts)

        def normal_bound(errors: float) -> float:
            if errors + 0.5 >= total:
                return max(total, errors)
            z, rate = NormalDist().inv_cdf(1 - self.confidence), (errors + 0.5) / total
            margin = z * math.sqrt(rate * (1 - rate) / total + (z / total / 2) ** 2)
            return total * (rate + z**2 / total / 2 + margin) / (1 + z**2 / total)

        if errors >= 1:
            return normal_bound(errors)
        # Exact for no error, and interpolated from there to one.
        return (1 - errors) * total * (1 - self.confidence ** (1 / total)) + errors * normal_bound(
            1
        )

    def _best_test(self, cases: Cases) -> tuple[int, float] | None:
        """The best gain ratio among the features with at least the mean gain."""
        step = max(1, _BLOCK // (len(cases.rows) * self.truth.shape[1]))
        blocks = [
            self._best_cuts(cases, self.X[cases.rows, start : start + step])
            for start in range(0, self.X.shape[1], step)
        ]
        gain, ratio, midpoint = np.hstack(blocks)
        useful = gain > _TIE
        if not useful.any():
            return None
        ratio = np.where(useful & (gain >= gain[useful].mean() - _GAIN_SLACK), ratio, -1)
        feature = int(np.argmax(ratio >= ratio.max() - _TIE))
        # A threshold is a value that occurs in the training data.
        column = self.X[:, feature]
        return feature, float(column[column <= midpoint[feature]].max())

    def _best_cuts(self, cases: Cases, values: np.ndarray) -> np.ndarray:
        """Gain, gain ratio and midpoint of each column's best cut: (3, columns)."""
        if len(values) < 2:
            return np.zeros((3, values.shape[1]))
        order = np.argsort(values, axis=0)  # NaN goes last.
        values = np.take_along_axis(values, order, axis=0)
        by_class = (self.truth[cases.rows].T * cases.weights)[:, order] * ~np.isnan(values)
        running = by_class.cumsum(axis=1)
        known, left = running[:, -1:], running[:, :-1]
        total, known_weight, left_weight = cases.weights.sum(), known.sum(axis=0), left.sum(axis=0)

        least = np.maximum(np.minimum(0.1 * known_weight / len(known), 25), self.min_samples_leaf)
        smaller_side = np.minimum(left_weight, known_weight - left_weight)
        admissible = (values[:-1] < values[1:]) & (smaller_side >= least - _TIE)
        gains = (_bits(known) - _bits(left) - _bits(known - left)) / total
        gains = np.where(admissible, gains, -1)
        best = np.argmax(gains >= gains.max(axis=0) - _TIE, axis=0)
        at_best = best, np.arange(len(best))

        # The cost of naming one cut among those that were tried.
        gain = gains[at_best] - np.log2(np.maximum(admissible.sum(axis=0), 1)) / total
        branches = [
            left_weight[at_best],
            known_weight[0] - left_weight[at_best],
            total - known_weight[0],
        ]
        ratio = gain * total / np.maximum(_bits(np.array(branches)), _TIE)
        below, above = values[at_best], values[1:][at_best]
        return np.array(
            [gain, ratio, np.minimum(below / 2 + above / 2, np.nextafter(above, below))]
        )


def _errors(counts: np.ndarray) -> float:
    return float(counts.sum() - counts.max())


def _bits(counts: np.ndarray) -> np.ndarray:
    """Total weight times entropy, for counts along the first axis."""
    counts = np.maximum(counts, 0)
    total = counts.sum(axis=0)
    return (xlogy(total, total) - xlogy(counts, counts).sum(axis=0)) / math.log(2)
