"""From finished folds to predictions, metrics and the files of a workdir."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.images.collection import Images
from mammojax.errors import InputError
from mammojax.evaluation import (
    compare_models,
    estimate,
    resample_metrics,
    score_models,
    score_splits,
)
from mammojax.evaluation.breakdowns import score_patients, score_subgroups
from mammojax.evaluation.predictions import prediction_columns
from mammojax.evaluation.shortcuts import shortcut_cues, shortcut_probabilities
from mammojax.files import remove, write_csv, write_json, write_text
from mammojax.models.description import describe
from mammojax.models.recipe import Recipe
from mammojax.models.saving import MEMORY_FILES, load_model
from mammojax.report import page, tables
from mammojax.runs.workdir import FoldResult, Workdir
from mammojax.selection.splits import Split
from mammojax.training import hosts

BASELINE, SHORTCUTS = "baseline", "shortcuts"

# Each model's splits, and its result on each.
Folds = dict[str, list[tuple[Split, FoldResult]]]


@dataclass(frozen=True, repr=False)
class Results:
    """What a run found. A notebook shows it as a table.

    Attributes:
        metrics: the content of metrics.json.
        predictions: the content of predictions.csv.
    """

    workdir: Path
    metrics: dict[str, Any]
    predictions: pd.DataFrame

    def __repr__(self) -> str:
        return f"Results in {self.workdir}\n{tables.headline_frame(self.metrics).to_string()}"

    def _repr_html_(self) -> str:
        return page.render("notebook.html", metrics=self.metrics, workdir=self.workdir)

    def to_frame(self) -> pd.DataFrame:
        """A row for each model: every metric, its `_low` and `_high`, and the costs."""
        return tables.metrics_frame(self.metrics)


def collect_results(
    settings: dict[str, Any],
    dataset: Dataset,
    recipes: dict[str, Recipe],
    splits: dict[str, list[Split]],
    folder: Workdir,
) -> tuple[Results, Folds]:
    """Score the models of `recipes`, which have finished their `splits`."""
    folds = {name: [(s, folder.load_fold(name, s)) for s in splits[name]] for name in recipes}
    shortcuts = None
    # The leakage experiment's arms have splits of their own.
    if isinstance(dataset.inputs, Images) and "leakage" not in settings:
        shortcuts = _shortcut_folds(dataset, next(iter(splits.values())), settings["seed"])
    metrics, predictions = score_folds(
        dataset, folds, settings["protocol"], settings["seed"], shortcuts
    )
    saved = {name: json.loads((folder.model(name) / "model.json").read_bytes()) for name in folds}
    metrics["costs"] = {
        name: _costs([result for _, result in own], folder.model(name), saved[name]["parameters"])
        for name, own in folds.items()
    }
    metrics["screening"] = {
        name: saved[name]["screening"]
        | {"folds": [{"threshold": r.threshold, "source": r.threshold_source} for _, r in own]}
        for name, own in folds.items()
        if saved[name]["screening"]
    }
    earlier, on_images = folder.record()["earlier"], isinstance(dataset.inputs, Images)
    metrics["fitted"] = {
        name: _fitted(recipe.for_data(on_images), saved[name], folder.model(name))
        | {"earlier_versions": earlier.get(name, {}).get("versions")}
        for name, recipe in recipes.items()
    }
    return Results(folder.path, metrics, predictions), folds


def _fitted(recipe: Recipe, saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The saved model in words, and the values that it was chosen from."""
    words = saved.get("description") or f"{recipe.estimator}, whose saved model cannot be read"
    if "description" not in saved:  # The first models were saved without.
        with suppress(InputError):
            model = load_model(folder)
            words = describe(model.pipeline, model.inputs, recipe.named_keys)
    searched = {key: str(own) for key, own in (recipe.search or {}).items() if len(own) > 1}
    return {"description": words, "searched": searched}


def score_folds(
    dataset: Dataset, folds: Folds, protocol: str, seed: int, shortcuts: Folds | None = None
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The metrics that follow from predictions alone, and the table of those.

    Args:
        shortcuts: what the images' circumstances predict alone, on the same splits.
    """
    classes, positive = dataset.classes, str(dataset.positive)
    splits = [split for split, _ in next(iter(folds.values()))]
    predictions = _predictions(dataset, folds)
    cross_validated = any(split.fold for split in splits)

    def headlines(rows: pd.DataFrame, classes: list[str]) -> dict[str, Any]:
        return score_models(rows, classes, positive, seed, cross_validated, headlines_only=True)[0]

    scores, draws = score_models(predictions, classes, positive, seed, cross_validated)
    constant = _predictions(dataset, {BASELINE: _majority_baseline(dataset, splits)})
    baseline = resample_metrics(constant, classes, positive, seed, cross_validated)[BASELINE]
    for name in folds:
        gain = draws[name]["accuracy"] - baseline["accuracy"]
        scores[name]["accuracy_over_baseline"] = estimate(gain)
    by_shortcuts = None
    if shortcuts:
        table = _predictions(dataset, shortcuts)
        own, own_draws = score_models(table, classes, positive, seed, cross_validated)
        by_shortcuts = own[SHORTCUTS]
        for name in folds:
            gain = draws[name]["auc"] - own_draws[SHORTCUTS]["auc"]
            scores[name]["auc_over_shortcuts"] = estimate(gain)
    subgroups = predictions.columns[predictions.shape[1] - len(dataset.subgroups) :].tolist()
    metrics = {
        "data": dataset.summary(),
        "protocol": protocol,
        "models": scores,
        BASELINE: {key: estimate(values) for key, values in baseline.items()},
        SHORTCUTS: by_shortcuts,
        "comparisons": compare_models(
            predictions, draws, positive, _test_to_train(dataset, folds), cross_validated
        ),
        "subgroups": score_subgroups(predictions, subgroups, classes, positive, headlines),
        "per_patient": score_patients(predictions, positive, headlines),
        "splits": [split_counts(dataset, split) for split in splits],
        "folds": score_splits(predictions, classes, positive),
    }
    return metrics, predictions


@hosts.by_leader
def write_results(results: Results, record: dict[str, Any], dataset: Dataset, folds: Folds) -> None:
    """`record` is the content of config.json."""
    folder, metrics = Workdir(results.workdir), results.metrics
    write_csv(folder.path / "predictions.csv", results.predictions)
    write_json(folder.path / "metrics.json", metrics)
    write_csv(folder.path / "model_table.csv", results.to_frame().reset_index())
    write_text(folder.path / "model_table.tex", tables.latex(metrics))
    curves = {name: [result.learning_curve for _, result in own] for name, own in folds.items()}
    drawn = {name: folder.load_figures(name) for name in folds}
    if record["names_hidden"] and isinstance(dataset.inputs, Images):  # Some show training images.
        for name, own in drawn.items():
            for number in range(len(own)):
                remove(folder.path / "figures" / f"model-{name}-{number + 1}.svg")
        drawn = {
            name: {caption: svg for caption, svg in own.items() if "<image" not in svg}
            for name, own in drawn.items()
        }
    html, figures = page.render_run(metrics, results.predictions, record, dataset, curves, drawn)
    for name, svg in figures.items():
        write_text(folder.path / "figures" / f"{name}.svg", svg)
    write_text(folder.path / "report.html", html)


def split_counts(dataset: Dataset, split: Split) -> dict[str, int]:
    shared = np.isin(dataset.groups[split.test], dataset.groups[split.train])
    return {
        "repeat": split.repeat,
        "fold": split.fold,
        "train": len(split.train),
        "test": len(split.test),
        "test_positives": int((dataset.labels[split.test] == dataset.positive).sum()),
        "test_with_group_in_training": int(shared.sum()),
    }


def _shortcut_folds(dataset: Dataset, splits: list[Split], seed: int) -> Folds:
    cues = list(shortcut_cues(dataset).values())
    answers = zip(splits, shortcut_probabilities(cues, dataset, splits, seed), strict=True)
    return {SHORTCUTS: [(split, FoldResult(split.test, own, 0.0, 0.0)) for split, own in answers]}


def _majority_baseline(dataset: Dataset, splits: list[Split]) -> list[tuple[Split, FoldResult]]:
    """The best that a constant answer can do: the class shares of the scored samples."""
    scored = dataset.labels[np.concatenate([split.test for split in splits])]
    shares = [np.mean(scored == name) for name in dataset.classes]
    return [(s, FoldResult(s.test, np.tile(shares, (len(s.test), 1)), 0.0, 0.0)) for s in splits]


def _predictions(dataset: Dataset, folds: Folds) -> pd.DataFrame:
    classes, parts = dataset.classes, []
    for model, own in folds.items():
        for split, (rows, probabilities, _, _, threshold, *_) in own:
            columns = {
                "id": dataset.ids[rows],
                "group": dataset.groups[rows],
                "patient": None if dataset.patients is None else dataset.patients[rows],
                "repeat": split.repeat,
                "fold": split.fold,
                "model": model,
                "label": dataset.labels[rows],
                **prediction_columns(probabilities, classes, str(dataset.positive), threshold),
            }
            for name, values in dataset.subgroups.items():
                is_taken = name in columns or name in ("flagged", "unfamiliar", "imputed")
                columns[f"subgroup_{name}" if is_taken else name] = values[rows]
            parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _test_to_train(dataset: Dataset, folds: Folds) -> float | None:
    """The mean ratio of the sides' sizes, if there are models to compare on the same splits."""
    first, *others = ([split for split, _ in own] for own in folds.values())
    pairs = (pair for splits in others for pair in zip(first, splits, strict=True))
    if not others or not all(np.array_equal(a.test, b.test) for a, b in pairs):
        return None
    return float(np.mean([len(s.test) / dataset.is_original[s.train].sum() for s in first]))


def _costs(results: list[FoldResult], model: Path, parameters: int | None) -> dict[str, Any]:
    return {
        "train_seconds": float(np.mean([result.train_seconds for result in results])),
        # The median leaves out the one fold that compiled.
        "seconds_per_sample": float(np.median([r.predict_seconds / len(r.rows) for r in results])),
        "model_bytes": sum(p.stat().st_size for p in model.iterdir() if p.name not in MEMORY_FILES),
        "parameters": parameters,
    }
