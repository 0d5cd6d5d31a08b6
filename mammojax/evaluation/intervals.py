"""95% intervals from resampling whole groups."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from mammojax.evaluation.metrics import Scorer
from mammojax.evaluation.predictions import scores_of
from mammojax.evaluation.ranking import AT_SPECIFICITY

RESAMPLES = 2000
# Resamples are weighed in blocks of about this many numbers, which stay in the CPU's cache.
_BLOCK = 2**18
# Each sample of a cross-validation also trains the other folds' models, which resampling cannot
# see. In simulations that makes the true error about this much larger than the resampled one.
REFITTING = 1.1
# At chance a model is all noise, and that effect about doubles the AUC's variance. This is the
# further share of variance there, and the standard errors from chance at which half of it is left.
_AT_CHANCE, _CHANCE_REACH = 0.8, 4
# Resamples of a few groups understate a ranking's variance, so it is pooled with the largest that
# those groups could give, which counts as this many more of them.
_PRIOR_GROUPS = 3
FEWEST_GROUPS = 2
_AREAS = ("auc", "macro_auc")
_RANKINGS = (*_AREAS, "average_precision")
_LOSSES = ("log_loss", "brier", "relative_absolute_error", "relative_root_error")
_UNBOUNDED = (*_LOSSES, "false_marks_per_image")

# For each metric: its value, then its value in each resample.
Draws = dict[str, np.ndarray]


class Estimate(TypedDict):
    """None where undefined. `note` says why a value has no interval."""

    value: float | None
    low: float | None
    high: float | None
    note: NotRequired[str]


def score_models(
    predictions: pd.DataFrame,
    classes: list[str],
    positive: str,
    seed: int = 0,
    cross_validated: bool = False,
    headlines_only: bool = False,
) -> tuple[dict[str, dict[str, Estimate]], dict[str, Draws]]:
    """Each model's metrics with their intervals, and the draws behind them.

    Args:
        predictions: a table shaped like predictions.csv.
        cross_validated: whether the scored samples also trained other folds' models.
    """
    draws = resample_metrics(predictions, classes, positive, seed, cross_validated, headlines_only)
    scores = {}
    for model, rows in predictions.groupby("model", sort=False):
        trials, own = count_trials(rows, positive), draws[model]
        scores[model] = {
            key: (_ranking_estimate if key in _RANKINGS else estimate)(values, trials.get(key, 0))
            for key, values in own.items()
        }
    return scores, draws


def resample_metrics(
    predictions: pd.DataFrame,
    classes: list[str],
    positive: str,
    seed: int = 0,
    cross_validated: bool = False,
    headlines_only: bool = False,
) -> dict[str, Draws]:
    """Every metric of every model in a table shaped like predictions.csv.

    A metric pools the folds of a repeat and is averaged over repeats. All models see the same
    resamples, so differences between their draws are paired.
    """
    groups, group_of = np.unique(predictions["group"], return_inverse=True)
    parts = predictions.groupby(["model", "repeat"], sort=False).indices
    scorers = [
        _scorer(predictions.iloc[rows], classes, positive, group_of[rows], headlines_only)
        for rows in parts.values()
    ]
    blocks = [
        [scorer.totals(weights) for scorer in scorers]
        for weights in group_weights(len(groups), max(map(len, parts.values())), seed)
    ]
    repeats: dict[str, list[Draws]] = defaultdict(list)
    for (model, _), scorer, totals in zip(parts, scorers, zip(*blocks, strict=True), strict=True):
        repeats[model].append(scorer.metrics(np.vstack(totals)))
    draws = {
        model: {key: np.mean([repeat[key] for repeat in runs], axis=0) for key in runs[0]}
        for model, runs in repeats.items()
    }
    for own in draws.values() if cross_validated else ():
        if not np.isnan(own["log_loss"][0]):  # A reader is not fitted.
            own |= {key: widened(key, values) for key, values in own.items()}
    return draws


def score_splits(
    predictions: pd.DataFrame, classes: list[str], positive: str
) -> dict[str, list[dict[str, Any]]]:
    """Every metric of every model on each test fold, without intervals."""
    scores = defaultdict(list)
    for (model, repeat, fold), part in predictions.groupby(["model", "repeat", "fold"], sort=False):
        metrics = _scorer(part, classes, positive)(np.ones((1, len(part))))
        values = {key: defined(value[0]) for key, value in metrics.items()}
        scores[model].append({"repeat": int(repeat), "fold": int(fold), **values})
    return dict(scores)


def _scorer(
    part: pd.DataFrame,
    classes: list[str],
    positive: str,
    groups: np.ndarray | None = None,
    headlines_only: bool = False,
) -> Scorer:
    probabilities = part[[f"p_{name}" for name in classes]].to_numpy(float, copy=True)
    labels = pd.Index(classes).get_indexer(part["label"])
    is_screened = "flagged" in part and part["flagged"].notna().all()
    flagged, scores = part["flagged"].to_numpy(float) if is_screened else None, None
    if np.isnan(probabilities).all():
        scores, calls = scores_of(part, positive), pd.Index(classes).get_indexer(part["predicted"])
        probabilities[calls >= 0] = np.eye(len(classes))[calls[calls >= 0]]
    place = classes.index(positive)
    return Scorer(labels, probabilities, place, flagged, groups, headlines_only, scores)


@np.errstate(invalid="ignore")
def widened(metric: str, draws: np.ndarray) -> np.ndarray:
    factor = REFITTING
    if metric in _AREAS and len(resampled := _resampled(draws)):
        from_chance = (draws[0] - 0.5) / max(resampled.std(), 1e-6)
        factor = np.sqrt(factor**2 + _AT_CHANCE / (1 + (from_chance / _CHANCE_REACH) ** 2))
    wider = draws[0] + factor * (draws - draws[0])
    return wider.clip(-1 if metric == "kappa" else 0, None if metric in _UNBOUNDED else 1)


def count_trials(rows: pd.DataFrame, positive: str) -> dict[str, int]:
    """For each metric that is a share or a ranking, the number of groups that it rests on."""
    groups = rows["group"].to_numpy()
    sick, called = ((rows[column] == positive).to_numpy() for column in ("label", "predicted"))
    positives, negatives, calls, others = (
        len(pd.unique(groups[mask])) for mask in (sick, ~sick, called, ~called)
    )
    return {
        **dict.fromkeys(["accuracy", "error_rate"], len(pd.unique(groups))),
        **dict.fromkeys(["sensitivity", "false_negative_rate", "screening_sensitivity"], positives),
        **dict.fromkeys(["specificity", "false_positive_rate", "screening_specificity"], negatives),
        **dict.fromkeys(["precision", "screening_precision"], calls),
        "negative_predictive_value": others,
        "auc": min(positives, negatives),
        "macro_auc": int(rows.groupby("label")["group"].nunique().min()),
        **dict.fromkeys(["average_precision", *AT_SPECIFICITY], positives),
    }


def group_weights(
    groups: int, samples: int, seed: int, most: float = np.inf
) -> Iterator[np.ndarray]:
    """Blocks of (resamples, groups) counts. The very first row is the data as it is."""
    rng = np.random.default_rng(seed)
    yield np.ones((1, groups), np.int32)
    step, resamples = max(1, _BLOCK // samples), int(min(most, RESAMPLES))
    for done in range(0, resamples, step):
        rows = min(step, resamples - done)
        picks = rng.integers(groups, size=(rows, groups)) + groups * np.arange(rows)[:, None]
        yield np.bincount(picks.ravel(), minlength=rows * groups).reshape(rows, -1).astype(np.int32)


def estimate(draws: np.ndarray, trials: int = 0, prior: float = 0) -> Estimate:
    """The value and its percentile interval.

    Percentiles are too narrow for a share near 0 or 1. Given the `trials` behind a share, the
    interval also spans Clopper and Pearson's at the sample size that would give the resampled
    spread (as Korn and Graubard do), or at `trials` if nothing varied.

    Args:
        prior: the weight, in that spread, of the largest that `trials` could give.
    """
    resampled = _resampled(draws)
    if not (np.isfinite(draws[0]) and len(resampled)):
        return {"value": defined(draws[0]), "low": None, "high": None}
    low, high = np.percentile(resampled, [2.5, 97.5])
    value = float(draws[0])
    if trials:
        spread, variance = value * (1 - value), resampled.var()
        variance += prior * max(0, spread / trials - variance)
        size = trials if spread < 1e-12 else spread / max(variance, 1e-12)
        hits, misses = value * size, (1 - value) * size
        if spread < 1e-12 or variance > 1e-12:
            low = min(low, betaincinv(hits, misses + 1, 0.025) if hits > 1e-6 else 0)
            high = max(high, betaincinv(hits + 1, misses, 0.975) if misses > 1e-6 else 1)
    return {"value": value, "low": float(low), "high": float(high)}


def _ranking_estimate(draws: np.ndarray, groups: int) -> Estimate:
    """An AUC's variance is at most that of a share of its rarer class."""
    if groups < FEWEST_GROUPS:
        return without_interval(draws[0], groups, FEWEST_GROUPS)
    return estimate(draws, groups, _PRIOR_GROUPS / (_PRIOR_GROUPS + groups - 1))


def without_interval(value: float, groups: int, needed: int) -> Estimate:
    bare: Estimate = {"value": defined(value), "low": None, "high": None}
    if np.isfinite(value):
        bare["note"] = f"one class has only {groups} group(s), and an interval needs {needed}"
    return bare


def _resampled(draws: np.ndarray) -> np.ndarray:
    return draws[1:][np.isfinite(draws[1:])]


def negated(difference: Estimate) -> Estimate:
    value, low, high = difference["value"], difference["low"], difference["high"]
    return {**difference, "value": value and -value, "low": high and -high, "high": low and -low}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
