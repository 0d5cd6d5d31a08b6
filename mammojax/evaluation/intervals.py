"""95% intervals from resampling whole groups."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from mammojax.evaluation.metrics import Scorer

RESAMPLES = 2000
# Resamples are weighed in blocks of about this many numbers, which stay in the CPU's cache.
_BLOCK = 2**19

# For each metric: its value, then its value in each resample.
Draws = dict[str, np.ndarray]


class Estimate(TypedDict):
    """None where undefined."""

    value: float | None
    low: float | None
    high: float | None


def resample_metrics(
    predictions: pd.DataFrame, classes: list[str], positive: str, seed: int = 0
) -> dict[str, Draws]:
    """Every metric of every model in a table shaped like predictions.csv.

    A metric pools the folds of a repeat and is averaged over repeats. All models see the same
    resamples, so differences between their draws are paired.
    """
    groups, group_of = np.unique(predictions["group"], return_inverse=True)
    parts = [
        (model, group_of[rows], _scorer(predictions.iloc[rows], classes, positive))
        for (model, _), rows in predictions.groupby(["model", "repeat"], sort=False).indices.items()
    ]
    blocks: list[list[Draws]] = [[] for _ in parts]
    for drawn in _group_weights(len(groups), max(len(part[1]) for part in parts), seed):
        for results, (_, members, scorer) in zip(blocks, parts, strict=True):
            results.append(scorer(drawn.take(members, axis=1)))

    repeats: dict[str, list[Draws]] = defaultdict(list)
    for (model, _, _), results in zip(parts, blocks, strict=True):
        repeats[model].append(
            {key: np.concatenate([r[key] for r in results]) for key in results[0]}
        )
    return {
        model: {key: np.mean([repeat[key] for repeat in runs], axis=0) for key in runs[0]}
        for model, runs in repeats.items()
    }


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


def _scorer(part: pd.DataFrame, classes: list[str], positive: str) -> Scorer:
    probabilities = part[[f"p_{name}" for name in classes]].to_numpy(float)
    return Scorer(
        pd.Index(classes).get_indexer(part["label"]), probabilities, classes.index(positive)
    )


def _group_weights(groups: int, samples: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of (resamples, groups) counts. The very first row is the data as it is."""
    rng = np.random.default_rng(seed)
    yield np.ones((1, groups))
    step = max(1, _BLOCK // samples)
    for done in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - done)
        picks = rng.integers(groups, size=(rows, groups)) + groups * np.arange(rows)[:, None]
        yield np.bincount(picks.ravel(), minlength=rows * groups).reshape(rows, -1).astype(float)


def estimate(draws: np.ndarray) -> Estimate:
    resampled = draws[1:][np.isfinite(draws[1:])]
    if not (np.isfinite(draws[0]) and len(resampled)):
        return {"value": defined(draws[0]), "low": None, "high": None}
    low, high = np.percentile(resampled, [2.5, 97.5])
    return {"value": float(draws[0]), "low": float(low), "high": float(high)}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
