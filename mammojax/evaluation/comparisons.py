"""Paired comparisons of models that were scored on the same splits."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mammojax.evaluation.intervals import Draws, count_trials, defined, without_interval
from mammojax.evaluation.predictions import scores_of

COMPARED = ("accuracy", "auc")
# With n folds, the smallest two-sided p that Wilcoxon's test can give is 2 / 2^n.
_FEWEST_FOLDS_FOR_WILCOXON = 6
# With fewer groups in a class, neither resampling nor DeLong's test holds its level.
FEWEST_GROUPS_TO_COMPARE = 10
# What two models share cancels in their difference, so refitting is more of what is left.
_PAIRED_REFITTING = 1.2
_TESTS = ("delong_p", "corrected_t_p", "wilcoxon_p")


def compare_models(
    predictions: pd.DataFrame,
    draws: dict[str, Draws],
    positive: str,
    test_to_train: float | None,
    cross_validated: bool = False,
) -> dict[str, Any]:
    """Every pair of models, as first minus second, adjusted for the number of pairs.

    Args:
        predictions: a table shaped like predictions.csv.
        draws: each model's metrics under the same resamples.
        test_to_train: size of a test set over that of a training set. None if the models were
            scored on different splits, which cannot be paired.
        cross_validated: whether the scored samples also trained other folds' models.
    """
    by_model = dict(list(predictions.groupby("model", sort=False)))
    pairs = list(itertools.combinations(by_model, 2))
    if not pairs:
        return {"pairs": [], "notes": []}
    rows: list[dict[str, Any]] = [{"first": first, "second": second} for first, second in pairs]
    trials = count_trials(predictions, positive)
    is_comparable = trials["auc"] >= FEWEST_GROUPS_TO_COMPARE
    for metric in COMPARED:
        differences = np.array([draws[a][metric] - draws[b][metric] for a, b in pairs])
        factor = _for_few_groups(trials[metric])
        factor *= _PAIRED_REFITTING if cross_validated and metric == "auc" else 1
        for row, interval in zip(rows, simultaneous_intervals(differences, factor), strict=True):
            row[metric] = dict(zip(("value", "low", "high"), map(defined, interval), strict=True))
            if metric == "auc" and not is_comparable:
                row[metric] = without_interval(interval[0], trials["auc"], FEWEST_GROUPS_TO_COMPARE)

    placements = {name: _placements(table, positive) for name, table in by_model.items()}
    accuracies = {
        name: (table["label"] == table["predicted"])
        .groupby([table["repeat"], table["fold"]])
        .mean()
        .to_numpy()
        for name, table in by_model.items()
    }
    p_values = np.full((len(pairs), len(_TESTS)), np.nan)
    for p, (a, b) in zip(p_values, pairs, strict=True):
        if is_comparable:
            p[0] = _delong_p(placements[a], placements[b])
        if test_to_train is not None:
            by_fold = np.round(accuracies[a] - accuracies[b], 12)  # So that equal differences tie.
            p[1:] = corrected_t_p(by_fold, test_to_train), _wilcoxon_p(by_fold)
    for test, column in zip(_TESTS, p_values.T, strict=True):
        for row, p in zip(rows, holm(column), strict=True):
            row[test] = defined(p)
    for row, p in zip(rows, p_values[:, 0], strict=True):
        row["delong_p_unadjusted"] = defined(p)

    notes = []
    if test_to_train is not None and (folds := len(by_fold)) < _FEWEST_FOLDS_FOR_WILCOXON:
        notes.append(
            f"Wilcoxon's test cannot reach p < 0.05 with {folds} split(s), so it is not given. "
            "Raise repeats."
        )
    return {"pairs": rows, "notes": notes}


def _for_few_groups(groups: int) -> float:
    """Student's interval over the one that resampling gives, for a mean of so many values."""
    if groups < 2:
        return np.nan
    return stats.t.ppf(0.975, groups - 1) / stats.norm.ppf(0.975) * (groups / (groups - 1)) ** 0.5


def simultaneous_intervals(draws: np.ndarray, factor: float = 1) -> np.ndarray:
    """(value, low, high) for each row, such that all rows are covered together 95% of the time.

    Column 0 holds the estimates and the rest their resamples. The half-width is a row's spread
    times the 95th percentile of the largest standardised deviation in a resample, times `factor`.
    """
    values, resampled = draws[:, 0], draws[:, 1:]
    is_defined = np.isfinite(values)
    resampled = resampled[:, np.isfinite(resampled[is_defined]).all(axis=0)]
    if not resampled[is_defined].size:
        return np.column_stack([values, np.full((len(values), 2), np.nan)])
    spread = resampled.std(axis=1)
    deviations = np.abs(resampled - values[:, None]) / np.maximum(spread, 1e-12)[:, None]
    margin = factor * spread * np.percentile(deviations[is_defined].max(axis=0), 95)
    return np.column_stack([values, values - margin, values + margin])


def corrected_t_p(differences: np.ndarray, test_to_train: float) -> float:
    """Nadeau and Bengio's (2003) paired t test, which allows for overlapping training sets."""
    if len(differences) < 2:
        return np.nan
    variance = differences.var(ddof=1) * (1 / len(differences) + test_to_train)
    return _two_sided(differences.mean(), variance, stats.t(len(differences) - 1))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment for testing all of these at once. NaN stays NaN."""
    order = np.argsort(p_values)
    remaining = np.isfinite(p_values).sum() - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * remaining), 1)
    return adjusted


def _wilcoxon_p(differences: np.ndarray) -> float:
    if len(differences) < _FEWEST_FOLDS_FOR_WILCOXON:
        return np.nan
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def _placements(table: pd.DataFrame, positive: str) -> tuple[float, pd.DataFrame]:
    """The AUC, and what each group's positive and negative samples add to its error.

    Both are averaged over repeats. A group without samples of a kind has NaN there.
    """
    areas, parts = [], []
    for _, rows in table.groupby("repeat"):
        scores = pd.Series(scores_of(rows, positive), rows.index)
        is_positive = rows["label"] == positive
        own_count = is_positive.groupby(is_positive).transform("size")
        # The share of the other kind that a sample is ranked rightly against.
        below = (scores.rank() - scores.groupby(is_positive).rank()) / (len(rows) - own_count)
        placement = below.where(is_positive, 1 - below)
        areas.append(placement[is_positive].mean())
        parts.append(
            ((placement - areas[-1]) / own_count).groupby([rows["group"], is_positive]).sum()
        )
    return float(np.mean(areas)), pd.concat(parts).groupby(level=[0, 1]).sum().unstack() / len(
        parts
    )


def _delong_p(first: tuple[float, pd.DataFrame], second: tuple[float, pd.DataFrame]) -> float:
    """DeLong's test of two AUCs, in Obuchowski's (1997) form for clustered samples."""
    parts = first[1] - second[1]
    counts = parts.count()
    if len(counts) < 2 or counts.min() < 2 or np.isnan(first[0]):
        return np.nan
    within = (counts / (counts - 1) * (parts**2).sum()).sum()
    between = 2 * len(parts) / (len(parts) - 1) * (parts[True] * parts[False]).sum()
    return _two_sided(first[0] - second[0], within + between, stats.norm)


def _two_sided(difference: float, variance: float, distribution: Any) -> float:
    if variance < 1e-24:
        return 1.0 if abs(difference) < 1e-12 else np.nan
    return float(2 * distribution.sf(abs(difference) / np.sqrt(variance)))
