"""Classification metrics under many weightings of the samples at once.

A bootstrap resample is a weighting: how often each sample was drawn. So thousands of resamples
take a few matrix products and one sort.
"""

import numpy as np


def weighted_metrics(
    labels: np.ndarray, probabilities: np.ndarray, positive: int, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric under each weighting; NaN where it is undefined.

    Args:
        labels: (samples,) class numbers.
        probabilities: (samples, classes). The most probable class is the prediction.
        positive: number of the class that is scored against the rest.
        weights: (weightings, samples).
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        truth = np.eye(probabilities.shape[1])[labels]
        return {
            **_decision_metrics(truth, probabilities.argmax(axis=1), positive, weights),
            **_ranking_metrics(truth, probabilities, positive, weights),
            **_probability_metrics(truth, probabilities, positive, weights),
        }


def _decision_metrics(
    truth: np.ndarray, predicted: np.ndarray, positive: int, weights: np.ndarray
) -> dict[str, np.ndarray]:
    called = np.eye(truth.shape[1])[predicted]
    actual, claimed, hits = np.hsplit(weights @ np.hstack([truth, called, truth * called]), 3)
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


def _ranking_metrics(
    truth: np.ndarray, probabilities: np.ndarray, positive: int, weights: np.ndarray
) -> dict[str, np.ndarray]:
    # With two classes, the other one has the same AUC.
    columns = [positive] if truth.shape[1] == 2 else range(truth.shape[1])
    areas = {c: _areas(truth[:, c] > 0, probabilities[:, c], weights) for c in columns}
    return {
        "auc": areas[positive][0],
        "macro_auc": _mean_of_defined(np.column_stack([auc for auc, _ in areas.values()])),
        "average_precision": areas[positive][1],
    }


def _areas(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Areas under the ROC and the precision-recall curve."""

    def ranked(members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Best score first: negated scores, their weights, and the weight before each place."""
        rows = np.flatnonzero(members)
        rows = rows[np.argsort(-scores[rows])]
        ordered = weights.take(rows, axis=1)
        before = np.zeros((len(weights), len(rows) + 1))
        np.cumsum(ordered, axis=1, out=before[:, 1:])
        return -scores[rows], ordered, before

    positives, own_weight, positives_before = ranked(is_positive)
    negatives, _, negatives_before = ranked(~is_positive)
    # For each positive sample: the weight of those that score higher, or at least as high.
    false_above = negatives_before.take(np.searchsorted(negatives, positives, "left"), axis=1)
    false_calls = negatives_before.take(np.searchsorted(negatives, positives, "right"), axis=1)
    true_calls = positives_before.take(np.searchsorted(positives, positives, "right"), axis=1)

    pairs = positives_before[:, -1] * negatives_before[:, -1]
    auc = 1 - np.vecdot(own_weight, false_above + false_calls) / (2 * pairs)
    precision = true_calls / np.maximum(true_calls + false_calls, np.finfo(float).tiny)
    return auc, np.vecdot(own_weight, precision) / positives_before[:, -1]


def _probability_metrics(
    truth: np.ndarray, probabilities: np.ndarray, positive: int, weights: np.ndarray
) -> dict[str, np.ndarray]:
    errors = probabilities - truth
    of_true_class = np.maximum((probabilities * truth).sum(axis=1), np.finfo(float).eps)
    per_sample = [
        -np.log(of_true_class),
        np.square(errors).sum(axis=1),
        np.abs(errors).sum(axis=1),
        np.square(errors[:, positive]),
    ]
    means = weights @ np.column_stack([*per_sample, truth]) / weights.sum(axis=1, keepdims=True)
    log_loss, squared, absolute, squared_positive = means[:, :4].T
    shares = means[:, 4:]
    return {
        "log_loss": log_loss,
        # Two classes count their one error once, as is usual.
        "brier": squared / 2 if truth.shape[1] == 2 else squared,
        # Against a model that always predicts the class shares.
        "relative_absolute_error": absolute / (2 * (1 - np.square(shares).sum(axis=1))),
        # Equation 6 of Zaylaa and Kourtian 2024.
        "relative_root_error": np.sqrt(squared_positive / shares[:, positive]),
    }


def _mean_of_defined(per_class: np.ndarray) -> np.ndarray:
    return np.nansum(per_class, axis=1) / np.isfinite(per_class).sum(axis=1)
