"""Classification metrics under many weightings of the samples at once.

A bootstrap resample is a weighting: how often each sample was drawn. So thousands of resamples
take one sort and a few matrix products.
"""

import numpy as np


class Scorer:
    """One model's predictions, laid out to be scored under any weights.

    Args:
        labels: (samples,) class numbers.
        probabilities: (samples, classes). The most probable class is the prediction.
        positive: number of the class that is scored against the rest.
    """

    def __init__(self, labels: np.ndarray, probabilities: np.ndarray, positive: int) -> None:
        classes = probabilities.shape[1]
        truth, called = np.eye(classes)[[labels, probabilities.argmax(axis=1)]]
        errors = probabilities - truth
        of_true_class = np.maximum((probabilities * truth).sum(axis=1), np.finfo(float).eps)
        losses = [
            -np.log(of_true_class),
            np.square(errors).sum(axis=1),
            np.abs(errors).sum(axis=1),
            np.square(errors[:, positive]),
        ]
        self._positive = positive
        self._summands = np.column_stack([*losses, truth, called, truth * called])
        # With two classes, the other one has the same AUC.
        ranked = [positive] if classes == 2 else range(classes)
        self._rankings = {c: _Ranking(labels == c, probabilities[:, c]) for c in ranked}

    def __call__(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric under each row of (weightings, samples); NaN where it is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = weights @ self._summands
            losses, (actual, claimed, hits) = sums[:, :4], np.hsplit(sums[:, 4:], 3)
            areas = {c: ranking.areas(weights) for c, ranking in self._rankings.items()}
            return {
                **_decision_metrics(actual, claimed, hits, self._positive),
                "auc": areas[self._positive][0],
                "macro_auc": _mean_of_defined(np.column_stack([auc for auc, _ in areas.values()])),
                "average_precision": areas[self._positive][1],
                **_probability_metrics(losses, actual, self._positive),
            }


class _Ranking:
    """One class's samples and the others, each from the highest score down."""

    def __init__(self, is_positive: np.ndarray, scores: np.ndarray) -> None:
        order = np.argsort(-scores)
        self._positives, self._negatives = order[is_positive[order]], order[~is_positive[order]]
        own, others = -scores[self._positives], -scores[self._negatives]
        # For each positive sample: how many score higher, or at least as high.
        self._false_above = np.searchsorted(others, own, "left")
        self._false_calls = np.searchsorted(others, own, "right")
        self._true_calls = np.searchsorted(own, own, "right")

    def areas(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Areas under the ROC and the precision-recall curve."""
        own = weights.take(self._positives, axis=1)
        positives, negatives = _running(own), _running(weights.take(self._negatives, axis=1))
        false_above = negatives.take(self._false_above, axis=1)
        false_calls = negatives.take(self._false_calls, axis=1)
        true_calls = positives.take(self._true_calls, axis=1)

        pairs = positives[:, -1] * negatives[:, -1]
        auc = 1 - np.vecdot(own, false_above + false_calls) / (2 * pairs)
        precision = true_calls / np.maximum(true_calls + false_calls, np.finfo(float).tiny)
        return auc, np.vecdot(own, precision) / positives[:, -1]


def _running(weights: np.ndarray) -> np.ndarray:
    """The weight before each place in a row, and last the total."""
    before = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=before[:, 1:])
    return before


def _decision_metrics(
    actual: np.ndarray, claimed: np.ndarray, hits: np.ndarray, positive: int
) -> dict[str, np.ndarray]:
    """From the weight of each class's samples, of its predictions, and of the right ones."""
    total = actual.sum(axis=1)
    accuracy = hits.sum(axis=1) / total
    chance = (actual * claimed).sum(axis=1) / total**2
    recall, precision, f1 = hits / actual, hits / claimed, 2 * hits / (actual + claimed)
    true_negatives = total - actual[:, positive] - claimed[:, positive] + hits[:, positive]
    specificity = true_negatives / (total - actual[:, positive])

    def by_support(per_class: np.ndarray) -> np.ndarray:
        return np.nansum(per_class * actual, axis=1) / total

    return {
        "accuracy": accuracy,
        "error_rate": 1 - accuracy,
        "balanced_accuracy": _mean_of_defined(recall),
        "sensitivity": recall[:, positive],
        "specificity": specificity,
        "false_negative_rate": 1 - recall[:, positive],
        "false_positive_rate": 1 - specificity,
        "precision": precision[:, positive],
        "negative_predictive_value": true_negatives / (total - claimed[:, positive]),
        "f1": f1[:, positive],
        "weighted_precision": by_support(precision),
        "weighted_recall": by_support(recall),
        "weighted_f1": by_support(f1),
        "kappa": (accuracy - chance) / (1 - chance),
    }


def _probability_metrics(
    losses: np.ndarray, actual: np.ndarray, positive: int
) -> dict[str, np.ndarray]:
    total = actual.sum(axis=1, keepdims=True)
    (log_loss, squared, absolute, squared_positive), shares = (losses / total).T, actual / total
    return {
        "log_loss": log_loss,
        # Two classes count their one error once, as is usual.
        "brier": squared / 2 if shares.shape[1] == 2 else squared,
        # Against a model that always predicts the class shares.
        "relative_absolute_error": absolute / (2 * (1 - np.square(shares).sum(axis=1))),
        # Equation 6 of Zaylaa and Kourtian 2024.
        "relative_root_error": np.sqrt(squared_positive / shares[:, positive]),
    }


def _mean_of_defined(per_class: np.ndarray) -> np.ndarray:
    return np.nansum(per_class, axis=1) / np.isfinite(per_class).sum(axis=1)
