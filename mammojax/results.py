"""From a workdir's finished folds to predictions, metrics and the report."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.splits import Split
from mammojax.evaluation import compare_models, estimate, resample_metrics, score_splits
from mammojax.files import write_csv, write_json, write_text
from mammojax.report.page import render_run
from mammojax.report.summary import HEADLINE
from mammojax.workdir import FoldResult, Workdir

BASELINE = "baseline"


@dataclass(frozen=True, repr=False)
class Results:
    """What a run found.

    Attributes:
        metrics: the content of metrics.json.
        predictions: the content of predictions.csv.
    """

    workdir: Path
    metrics: dict[str, Any]
    predictions: pd.DataFrame

    def __repr__(self) -> str:
        return f"Results(models={list(self.metrics['models'])}, workdir={str(self.workdir)!r})"

    def write(self) -> None:
        write_csv(self.workdir / "predictions.csv", self.predictions)
        write_json(self.workdir / "metrics.json", self.metrics)
        write_text(self.workdir / "report.html", render_run(self.metrics, self.predictions))


def prediction_columns(probabilities: np.ndarray, classes: list[str]) -> dict[str, np.ndarray]:
    """`predicted` and `p_<class>`, as every file of predictions has them."""
    probabilities = probabilities.astype(float)
    return {
        "predicted": np.array(classes, object)[probabilities.argmax(axis=1)],
        **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
    }


def collect_results(
    settings: dict[str, Any], dataset: Dataset, splits: list[Split], folder: Workdir
) -> Results:
    """Score every model that has finished."""
    folds = {
        name: [folder.load_fold(name, split) for split in splits]
        for name in settings["models"]
        if folder.model(name).exists()
    }
    baseline = _majority_baseline(dataset, splits)
    table = pd.concat(
        [
            _fold_table(dataset, name, split, result)
            for name, results in (folds | {BASELINE: baseline}).items()
            for split, result in zip(splits, results, strict=True)
        ],
        ignore_index=True,
    )
    predictions = table[table["model"] != BASELINE]
    classes, positive = dataset.classes, str(dataset.positive)
    draws = resample_metrics(table, classes, positive, settings["seed"])
    for name in folds:
        draws[name]["accuracy_over_baseline"] = (
            draws[name]["accuracy"] - draws[BASELINE]["accuracy"]
        )
    scores = {name: {key: estimate(v) for key, v in draws[name].items()} for name in draws}
    test_to_train = float(
        np.mean([len(split.test) / dataset.is_original[split.train].sum() for split in splits])
    )
    metrics = {
        "data": dataset.summary(),
        "protocol": settings["protocol"],
        "models": {name: scores[name] for name in folds},
        BASELINE: scores[BASELINE],
        "comparisons": compare_models(predictions, draws, positive, test_to_train),
        "subgroups": _subgroup_scores(predictions, dataset, settings["seed"]),
        "costs": {name: _costs(results, folder.model(name)) for name, results in folds.items()},
        "splits": [_split_counts(dataset, split) for split in splits],
        "folds": score_splits(predictions, classes, positive),
    }
    return Results(folder.path, metrics, predictions)


def _majority_baseline(dataset: Dataset, splits: list[Split]) -> list[FoldResult]:
    """The best that a constant answer can do: the class shares of the scored samples."""
    scored = dataset.labels[np.concatenate([split.test for split in splits])]
    shares = [np.mean(scored == name) for name in dataset.classes]
    return [FoldResult(s.test, np.tile(shares, (len(s.test), 1)), 0.0, 0.0) for s in splits]


def _fold_table(dataset: Dataset, model: str, split: Split, result: FoldResult) -> pd.DataFrame:
    rows = result.rows
    columns = {
        "id": dataset.ids[rows],
        "group": dataset.groups[rows],
        "patient": None if dataset.patients is None else dataset.patients[rows],
        "repeat": split.repeat,
        "fold": split.fold,
        "model": model,
        "label": dataset.labels[rows],
        **prediction_columns(result.probabilities, dataset.classes),
    }
    for name, values in dataset.subgroups.items():
        columns[f"subgroup_{name}" if name in columns else name] = values[rows]
    return pd.DataFrame(columns)


def _subgroup_scores(predictions: pd.DataFrame, dataset: Dataset, seed: int) -> dict[str, Any]:
    """{subgroup: {value: {"samples", "models"}}}, for each subgroup column of the predictions."""
    scores: dict[str, Any] = {}
    for column in predictions.columns[predictions.shape[1] - len(dataset.subgroups) :]:
        for value, rows in predictions.groupby(column):
            draws = resample_metrics(rows, dataset.classes, str(dataset.positive), seed)
            models = {name: {key: estimate(draws[name][key]) for key in HEADLINE} for name in draws}
            scores.setdefault(column, {})[value] = {
                "samples": rows["id"].nunique(),
                "models": models,
            }
    return scores


def _split_counts(dataset: Dataset, split: Split) -> dict[str, int]:
    shared = np.isin(dataset.groups[split.test], dataset.groups[split.train])
    return {
        "repeat": split.repeat,
        "fold": split.fold,
        "train": len(split.train),
        "test": len(split.test),
        "test_with_group_in_training": int(shared.sum()),
    }


def _costs(results: list[FoldResult], model: Path) -> dict[str, Any]:
    return {
        "train_seconds": float(np.mean([result.train_seconds for result in results])),
        # The median leaves out the one fold that compiled.
        "seconds_per_sample": float(np.median([r.predict_seconds / len(r.rows) for r in results])),
        "model_bytes": sum(path.stat().st_size for path in model.iterdir()),
        "parameters": json.loads((model / "model.json").read_bytes())["parameters"],
    }
