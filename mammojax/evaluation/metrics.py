"""Classification metrics under many weightings of the samples at once.

A bootstrap resample is a weighting: how often each group was drawn. So thousands of resamples
take one sort, a running sum and a matrix product.
"""

import numpy as np

from mammojax.evaluation.ranking import AT_SPECIFICITY, Ranking

HEADLINE = ("accuracy", "auc", "sensitivity", "specificity", "log_loss")
# With rare disease, nearly every sample's most probable class is the healthy one.
RARE_HEADLINE = ("sensitivity_at_90_specificity", "average_precision", "auc", "log_loss")


class Scorer:
    """One model's predictions, laid out to be scored under any weights.

    Args:
        labels: (samples,) class numbers.
        probabilities: (samples, classes). The most probable class is the prediction.
        positive: number of the class that is scored against the rest.
        flagged: whether each sample passed a screening threshold.
        groups: the column of the weights that each sample takes; by default, one of its own.
        headlines_only: whether to give just the `HEADLINE` metrics, which is quicker.
        scores: the ranking of a reader who gave no probabilities. `probabilities` then holds
            their one-hot decisions, or NaN if they made none.
    """

    def __init__(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        positive: int,
        flagged: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        headlines_only: bool = False,
        scores: np.ndarray | None = None,
    ) -> None:
        samples, classes = probabilities.shape
        groups = np.arange(samples) if groups is None else groups
        truth, called = np.eye(classes)[[labels, probabilities.argmax(axis=1)]]
        called[np.isnan(probabilities)] = np.nan
        if scores is None:
            ranked = probabilities
        else:
            ranked, probabilities = scores[:, None] * np.ones(classes), probabilities * np.nan
        errors = probabilities - truth
        of_true_class = np.maximum((probabilities * truth).sum(axis=1), np.finfo(float).eps)
        losses = [
            -np.log(of_true_class),
            np.square(errors).sum(axis=1),
            np.abs(errors).sum(axis=1),
            np.square(errors[:, positive]),
        ]
        flags = [] if flagged is None else [flagged * truth[:, positive], flagged]
        summands = [*losses, *truth.T, *called.T, *(truth * called).T, *flags]
        self._summands = np.column_stack([np.bincount(groups, column) for column in summands])
        self._positive, self._classes, self._headlines_only = positive, classes, headlines_only
        # With two classes, the other one has the same AUC.
        ranks_all = classes > 2 and not headlines_only and scores is None
        self._ranking = Ranking(labels == positive, ranked[:, positive], groups)
        self._other_rankings = [
            Ranking(labels == c, ranked[:, c], groups)
            for c in range(classes)
            if ranks_all and c != positive
        ]

    def __call__(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric under each row of (weightings, groups); NaN where it is undefined."""
        return self.metrics(self.totals(weights))

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """All that depends on the number of samples: a short row for each row of `weights`."""
        sums = weights[:, : len(self._summands)].astype(float) @ self._summands
        if self._headlines_only:
            unasked = np.full((len(weights), len(AT_SPECIFICITY) + 1), np.nan)
            return np.column_stack(
                [sums, unasked, self._ranking.auc(self._ranking.counts(weights))]
            )
        others = [ranking.auc(ranking.counts(weights)) for ranking in self._other_rankings]
        return np.column_stack([sums, *self._ranking.metrics(weights), *others])

    def metrics(self, totals: np.ndarray) -> dict[str, np.ndarray]:
        ends = [*(4 + self._classes * np.arange(4)), self._summands.shape[1]]
        losses, actual, claimed, hits, flags, ranks = np.hsplit(totals, ends)
        at_specificity, precision, areas = np.hsplit(ranks, len(AT_SPECIFICITY) + np.arange(2))
        with np.errstate(divide="ignore", invalid="ignore"):
            metrics = {
                **_decision_metrics(actual, claimed, hits, self._positive),
                "auc": areas[:, 0],
                "macro_auc": _mean_of_defined(areas),
                "average_precision": precision[:, 0],
                **dict(zip(AT_SPECIFICITY, at_specificity.T, strict=True)),
                **_probability_metrics(losses, actual, self._positive),
                **_screening_metrics(flags, actual, self._positive),
            }
        return {key: metrics[key] for key in HEADLINE} if self._headlines_only else metrics


def _screening_metrics(
    flags: np.ndarray, actual: np.ndarray, positive: int
) -> dict[str, np.ndarray]:
    if not flags.size:
        return {}
    (found, flagged), sick = flags.T, actual[:, positive]
    return {
        "screening_sensitivity": found / sick,
        "screening_specificity": 1 - (flagged - found) / (actual.sum(axis=1) - sick),
        "screening_precision": found / flagged,
    }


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
        return np.where(np.isnan(accuracy), np.nan, np.nansum(per_class * actual, axis=1) / total)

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
