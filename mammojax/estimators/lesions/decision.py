"""From the heads' readings to probabilities, learnt from readings of images they never saw."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mammojax.estimators.lesions.reading import Evidence
from mammojax.estimators.logistic import logistic_regression

# The first is divided by the number of features.
_POOLED_C, _FINAL_C = 10.0, 0.1
# The most that a class's logit is moved, to make up for how rare or common it was in training.
_MOST_EVENING = 0.7


class Decision:
    """Combines the heads' answer with that of a logistic regression on the pooled features.

    Args:
        pools: whether there is such a regression.
        stacks: whether a final regression weighs the answers and the lesion map's peaks. If not,
            the two answers are averaged and the classes' shares in training are evened out, which
            holds better on another scanner.
    """

    def __init__(self, pools: bool, stacks: bool) -> None:
        self.pools, self.stacks = pools, stacks

    def fit(self, evidence: Evidence, labels: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
        """Gives each row's probabilities from the regressions that left out its fold."""
        answers, counts = [evidence.classes], np.log(np.bincount(labels))
        evening = np.clip(counts.mean() - counts, -_MOST_EVENING, _MOST_EVENING)
        self.offsets = np.zeros_like(evening) if self.stacks else evening
        if self.pools:
            regression = _regression(_POOLED_C / evidence.pooled.shape[1])
            self.pooled = make_pipeline(StandardScaler(), regression)
            answers.append(_cross_fit(self.pooled, evidence.pooled, labels, fold_of))
        if self.stacks:
            self.final = _regression(_FINAL_C)
            answers = [_cross_fit(self.final, self._stacked(answers, evidence), labels, fold_of)]
        return softmax(np.mean(answers, axis=0) + self.offsets, axis=1)

    def predict_proba(self, evidence: Evidence) -> np.ndarray:
        answers = [evidence.classes]
        if self.pools:
            answers.append(_logits(self.pooled, evidence.pooled))
        if self.stacks:
            answers = [_logits(self.final, self._stacked(answers, evidence))]
        return softmax(np.mean(answers, axis=0) + self.offsets, axis=1)

    def _stacked(self, answers: list[np.ndarray], evidence: Evidence) -> np.ndarray:
        centred = [own - own.mean(axis=1, keepdims=True) for own in answers]
        return np.hstack([*centred, evidence.peaks] if self.pools else centred)


def fit_presence(
    evidence: Evidence, has_lesion: np.ndarray, known: np.ndarray
) -> LogisticRegression | None:
    """From a map's peaks to whether there is a lesion. None unless both kinds are known."""
    if len(set(has_lesion[known])) < 2:
        return None
    return _regression(1.0).fit(evidence.peaks[known], has_lesion[known])


def _regression(inverse_penalty: float) -> LogisticRegression:
    return logistic_regression(inverse_penalty, max_iter=1000)


def _cross_fit(
    model: Any, inputs: np.ndarray, labels: np.ndarray, fold_of: np.ndarray
) -> np.ndarray:
    """Fit to all rows, and give each row's logits from a fit without its fold."""
    held_out = np.empty((len(labels), labels.max() + 1))
    for rows in fold_of == np.unique(fold_of)[:, None]:
        held_out[rows] = _logits(model.fit(inputs[~rows], labels[~rows]), inputs[rows])
    model.fit(inputs, labels)
    return held_out


def _logits(model: Any, inputs: np.ndarray) -> np.ndarray:
    logits = model.decision_function(inputs)
    return logits if logits.ndim == 2 else np.outer(logits, [-0.5, 0.5])
