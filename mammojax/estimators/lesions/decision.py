"""From the heads' readings to probabilities, learnt from readings of images they never saw."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from mammojax.estimators.lesions.reading import Evidence

_POOLED_C, _FINAL_C = 0.004, 0.1


class Decision:
    """A logistic regression on the heads' answer.

    With `lesions`, it also weighs the lesion map's peaks, and what another regression makes of
    the lesion's codes.
    """

    def __init__(self, lesions: bool) -> None:
        self.lesions = lesions

    def fit(self, evidence: Evidence, labels: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
        """Gives each row's probabilities from the regressions that left out its fold."""
        second = None
        if self.lesions:
            self.pooled, second = _cross_fitted(_POOLED_C, evidence.pooled, labels, fold_of)
        self.final, held_out = _cross_fitted(
            _FINAL_C, self._inputs(evidence, second), labels, fold_of
        )
        return np.exp(held_out)

    def predict_proba(self, evidence: Evidence) -> np.ndarray:
        second = self.pooled.predict_log_proba(evidence.pooled) if self.lesions else None
        return self.final.predict_proba(self._inputs(evidence, second))

    def _inputs(self, evidence: Evidence, second: np.ndarray | None) -> np.ndarray:
        if second is None:
            return _centred(evidence.classes)
        return np.hstack([_centred(evidence.classes), _centred(second), evidence.peaks])


def fit_presence(
    evidence: Evidence, has_lesion: np.ndarray, known: np.ndarray
) -> LogisticRegression | None:
    """From a map's peaks to whether there is a lesion. None unless both kinds are known."""
    if len(set(has_lesion[known])) < 2:
        return None
    return LogisticRegression(max_iter=1000).fit(evidence.peaks[known], has_lesion[known])


def _cross_fitted(
    inverse_penalty: float, inputs: np.ndarray, labels: np.ndarray, fold_of: np.ndarray
) -> tuple[LogisticRegression, np.ndarray]:
    """A regression on all rows, and each row's log-probabilities from one without its fold."""
    model = LogisticRegression(C=inverse_penalty, max_iter=1000)
    held_out = np.empty((len(labels), labels.max() + 1))
    for rows in fold_of == np.unique(fold_of)[:, None]:
        held_out[rows] = model.fit(inputs[~rows], labels[~rows]).predict_log_proba(inputs[rows])
    return model.fit(inputs, labels), held_out


def _centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(axis=1, keepdims=True)
