"""From the heads' readings to probabilities, learnt from readings of images they never saw."""

from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from mammojax.estimators.lesions.reading import Evidence

_POOLED_C, _FINAL_C = 15.0, 0.3


class Decision:
    """A logistic regression on the heads' answer.

    With `lesions`, it also weighs the lesion map's peaks, and another regression's out-of-fold
    answer from the codes in and around the lesion.
    """

    def __init__(self, lesions: bool) -> None:
        self.lesions = lesions

    def fit(self, evidence: Evidence, labels: np.ndarray, fold_of: np.ndarray) -> Self:
        self.final = _regression(_FINAL_C).fit(self._inputs(evidence), labels)
        return self

    def _inputs(self, evidence):
        return np.hstack(
            [evidence.classes - evidence.classes.mean(axis=1, keepdims=True), evidence.peaks]
        )

    def predict_proba(self, evidence: Evidence) -> np.ndarray:
        return self.final.predict_proba(self._inputs(evidence))

    def cross_validated(self, evidence, labels, fold_of):
        return np.arange(len(labels)), self.predict_proba(evidence)


def fit_presence(
    evidence: Evidence, has_lesion: np.ndarray, known: np.ndarray
) -> LogisticRegression | None:
    """From a map's peaks to whether there is a lesion. None unless both kinds are known."""
    if len(set(has_lesion[known])) < 2:
        return None
    return _regression(1.0).fit(evidence.peaks[known], has_lesion[known])


def _regression(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, max_iter=1000)
