"""Fitting one estimator on a training set, and scoring it. Nothing here touches the disk."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from mammojax.models import inspection
from mammojax.models.recipe import fit_by_group
from mammojax.runs.outlining import Reference
from mammojax.runs.workdir import FoldResult
from mammojax.selection import splits
from mammojax.selection.splits import Split
from mammojax.selection.thresholds import Scores, held_out_scores, training_scores

_INNER_FOLDS = 3
# A fit's own held-out scores serve a stack if they have this many groups of each class.
_FEWEST_TO_STACK = 30


@dataclass(frozen=True)
class Fitter:
    """What every fit of a run shares. The arrays have one entry per sample."""

    y: np.ndarray
    groups: np.ndarray
    lesions: np.ndarray
    positive: int
    sensitivity: float | None
    seed: int
    reference: Reference | None = None

    def fit(self, estimator: BaseEstimator, X: Any, rows: np.ndarray) -> Pipeline:
        return fit_by_group(estimator, X[rows], self.y[rows], self.groups[rows], self.lesions[rows])

    def score_split(
        self, estimator: BaseEstimator, X: Any, split: Split, to_stack: float = 0
    ) -> tuple[Pipeline, FoldResult]:
        """The fitted model, and its result with the screening threshold.

        Args:
            to_stack: score training samples out of fold, until each class has this many groups.
        """
        rows, start = split.train, time.perf_counter()
        fitted = self.fit(estimator, X, rows)
        trained = time.perf_counter()
        tested = X[split.test]
        probabilities = fitted.predict_proba(tested)
        result = FoldResult(
            split.test,
            probabilities,
            trained - start,
            time.perf_counter() - trained,
            learning_curve=inspection.learning_curve(fitted),
        )
        if self.reference:
            outlines = inspection.outlines(fitted, tested)
            result = result._replace(outlines=self.reference.judge(outlines, split.test))

        def refit(inner: np.ndarray) -> Pipeline:
            # A search is not run again: its winner is.
            return self.fit(
                estimator if isinstance(estimator, Pipeline) else fitted, X, rows[inner]
            )

        training, scores = (X[rows], self.y[rows], self.groups[rows]), None
        if to_stack:
            scores = self._out_of_fold(fitted, refit, *training, to_stack)
            result = result._replace(
                inner_rows=rows[scores.rows], inner_probabilities=scores.probabilities
            )
        if self.sensitivity:
            if not (scores and len(scores.rows)):
                aim = self.positive, self.sensitivity
                scores = training_scores(fitted, refit, *training, *aim, self.seed)
            point = scores.operating_point(self.y[rows], self.positive, self.sensitivity)
            result = result._replace(threshold=point.threshold, threshold_source=point.source)
        return fitted, result

    def _out_of_fold(
        self,
        fitted: Pipeline,
        refit: Callable[[np.ndarray], Pipeline],
        X: Any,
        y: np.ndarray,
        groups: np.ndarray,
        enough: float,
    ) -> Scores:
        def rarest(rows: np.ndarray) -> int:
            return min(len(set(groups[rows][y[rows] == label])) for label in range(y.max() + 1))

        held_out, most = held_out_scores(fitted), rarest(np.arange(len(y)))
        if held_out and rarest(held_out.rows) >= min(_FEWEST_TO_STACK, most / 2):
            return held_out
        rows, parts = np.arange(0), [np.empty((0, y.max() + 1))]
        for train, scored in splits.inner_splits(y, groups, _INNER_FOLDS, self.seed):
            # A model that refuses so few groups still stands alone. Its stack then says why not.
            with suppress(ValueError):
                parts.append(refit(train).predict_proba(X[scored]))
                rows = np.append(rows, scored)
            if rarest(rows) >= enough:
                break
        return Scores(rows, np.vstack(parts), "cross-fitted")
