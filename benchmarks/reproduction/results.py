"""The finished fits, as scores with intervals."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.reproduction import fits, regions, samples
from benchmarks.reproduction.trials import GROUPED, TRIALS
from benchmarks.reproduction.verdicts import Score
from mammojax.evaluation.intervals import Draws, score_models
from mammojax.evaluation.predictions import prediction_columns


class Result(NamedTuple):
    """One model in one arm. With no split done, it has no scores."""

    done: int
    planned: int
    scores: dict[str, Score]
    draws: Draws


@functools.cache
def stored_fits(runs: Path, trial: str, model: str, arm: str) -> dict[int, dict[str, np.ndarray]]:
    if not (runs / "samples" / f"{TRIALS[trial].samples}.npz").exists():
        return {}
    numbers = range(fits.split_count(fits.entries(trial)[model], arm))
    paths = {number: fits.result_path(runs, trial, model, arm, number) for number in numbers}
    return {number: dict(np.load(path)) for number, path in paths.items() if path.exists()}


def arms_of(trial: str) -> dict[str, list[str]]:
    """Each model's arms."""
    if trial in regions.REGION_RUNS:
        return {model: list(regions.REPEATS) for model in regions.REGION_RUNS[trial].models}
    return {model: TRIALS[trial].arms(model) for model in fits.entries(trial)}


@functools.cache
def result(runs: Path, trial: str, model: str, arm: str, density: str = "") -> Result:
    if trial in regions.REGION_RUNS:
        table, positive = _of_workdir(regions.workdir(runs, trial, arm), model), "malignant"
        planned = samples.FOLDS if arm == GROUPED else samples.HOLD_OUTS
    else:
        table, positive = _of_fits(runs, trial, model, arm)
        planned = fits.split_count(fits.entries(trial)[model], arm)
    if table.empty:
        return Result(0, planned, {}, {})
    done = len(table.groupby(["repeat", "fold"]))
    table = table[table["density"] == density] if density else table
    classes = [name.removeprefix("p_") for name in table if name.startswith("p_")]
    estimates, draws = score_models(table, classes, positive, samples.SEED, done > 1, True)
    chance = {"accuracy": table["label"].value_counts(normalize=True).max(), "auc": 0.5}
    is_constant = table["predicted"].nunique() == 1
    scores = {
        key: Score(
            *(estimates[model][key][end] for end in ("value", "low", "high")), own, is_constant
        )
        for key, own in chance.items()
    }
    return Result(done, planned, scores, draws[model])


def _of_workdir(folder: Path, model: str) -> pd.DataFrame:
    if not (folder / "predictions.csv").exists():
        return pd.DataFrame()
    table = pd.read_csv(folder / "predictions.csv")
    return table[table["model"] == model]


def _of_fits(runs: Path, trial: str, model: str, arm: str) -> tuple[pd.DataFrame, str]:
    if not (stored := stored_fits(runs, trial, model, arm)):
        return pd.DataFrame(), ""
    given = samples.load(TRIALS[trial].samples, runs / "samples")
    parts = [
        pd.DataFrame(
            {
                "model": model,
                "repeat": 0 if arm == GROUPED else number,
                "fold": number if arm == GROUPED else 0,
                "group": given.groups[fit["rows"]],
                "density": given.density[fit["rows"]],
                "label": np.array(given.classes, object)[given.y[fit["rows"]]],
                **prediction_columns(fit["probabilities"], given.classes, given.positive),
            }
        )
        for number, fit in stored.items()
    ]
    return pd.concat(parts, ignore_index=True), given.positive
