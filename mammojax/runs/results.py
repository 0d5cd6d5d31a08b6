"""From finished folds to predictions, metrics and the files of a workdir."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.tables.features import Features
from mammojax.errors import InputError
from mammojax.evaluation.bands import in_bands
from mammojax.evaluation.characteristics import characteristics
from mammojax.evaluation.lesions import image_figures, lesion_facts, score_lesions
from mammojax.evaluation.predictions import prediction_columns
from mammojax.evaluation.scoring import SHORTCUTS, Scoring
from mammojax.evaluation.shortcuts import shortcut_cues, shortcut_probabilities
from mammojax.files import atomic, remove, write_csv, write_json, write_text
from mammojax.models.description import describe
from mammojax.models.recipe import Recipe
from mammojax.models.saving import MEMORY_FILES, load_model
from mammojax.report import page, tables
from mammojax.report.studies import study_of
from mammojax.runs.workdir import FoldResult, Workdir
from mammojax.selection.splits import Split
from mammojax.training import hosts

# A subgroup of such a name gets a prefix in predictions.csv.
_RESERVED = (
    *("id", "group", "patient", "repeat", "fold", "model", "label", "predicted", "flagged"),
    *("breast", "exam", "score", "unfamiliar", "imputed"),
)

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
        return page.render("notebook.html", study=study_of(self.metrics), workdir=self.workdir)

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
    if dataset.inputs.has_images and _are_shared(list(splits.values())):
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
    earlier, on_images = folder.record()["earlier"], dataset.inputs.has_images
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
    splits = [[split for split, _ in own] for own in folds.values()]
    counts = [split_counts(dataset, split) for split in splits[0]]
    if protocol == "sites" and dataset.sites is not None:
        for own, split in zip(counts, splits[0], strict=True):
            own["site"] = str(dataset.sites[split.test[0]])
    ratio = None
    if len(splits) > 1 and _are_shared(splits):
        ratio = float(
            np.mean([len(s.test) / dataset.is_original[s.train].sum() for s in splits[0]])
        )
    scoring = Scoring(
        dataset.classes,
        str(dataset.positive),
        seed,
        # Papers score samples, and their split divides a patient's.
        level="sample" if protocol == "paper" else dataset.level,
        cross_validated=any(split.fold for split in splits[0]),
        test_to_train=ratio,
        has_sites=dataset.sites is not None,
    )
    descriptors, subgroups = describing_columns(dataset)
    table = _predictions(dataset, folds | (shortcuts or {}), descriptors)
    metrics = {
        "data": dataset.summary(),
        "protocol": protocol,
        **scoring(table, subgroups),
        "splits": counts,
        "characteristics": characteristics(dataset),
        "predictors": _predictors(dataset),
    }
    _add_lesion_metrics(metrics, _outlined(dataset, folds), scoring)
    predictions = table[table["model"] != SHORTCUTS].astype(dict.fromkeys(subgroups, "str"))
    # The shortcuts had no threshold, which made `flagged` a column of objects.
    return metrics, predictions.infer_objects()


def _outlined(dataset: Dataset, folds: Folds) -> dict[str, pd.DataFrame]:
    """Each test image's figures, for the models that outline lesions."""

    def figures(model: str, split: Split, result: FoldResult) -> pd.DataFrame:
        rows = result.rows
        columns = {
            "id": dataset.ids[rows],
            "group": dataset.groups[rows],
            "repeat": split.repeat,
            "fold": split.fold,
            "model": model,
            "label": dataset.labels[rows],
        } | ({} if dataset.sites is None else {"site": dataset.sites[rows]})
        unjudged = [{"annotation": "none"}] * len(rows)
        records = json.loads(result.outlines) if result.outlines else unjudged
        return pd.DataFrame(columns).join(image_figures(records))

    return {
        model: pd.concat([figures(model, *fold) for fold in own], ignore_index=True)
        for model, own in folds.items()
        if any(result.outlines for _, result in own)
    }


def _add_lesion_metrics(
    metrics: dict[str, Any], outlined: dict[str, pd.DataFrame], scoring: Scoring
) -> None:
    for name, images in outlined.items():
        metrics.setdefault("outlines", {})[name] = lesion_facts(images)
        parts = [(metrics, images)]
        if per_site := metrics["per_site"]:
            parts += [(own, images[images["site"] == s]) for s, own in per_site["sites"].items()]
        for block, rows in parts:
            block["models"][name] |= score_lesions(rows, scoring.seed, scoring.cross_validated)


def describing_columns(dataset: Dataset) -> tuple[pd.DataFrame, list[str]]:
    """Each sample's breast, exam, site and subgroups; and which columns are the subgroups."""
    given = {"breast": dataset.breasts, "exam": dataset.exams, "site": dataset.sites}
    columns: dict[str, Any] = {name: own for name, own in given.items() if own is not None}
    bands = {name: in_bands(values) for name, values in dataset.measures.items()}
    taken, subgroups = {*_RESERVED, *(f"p_{name}" for name in dataset.classes)}, []
    for name, values in (dataset.subgroups | bands).items():
        is_taken = name in taken or not np.array_equal(columns.get(name, values), values)
        subgroups.append(f"subgroup_{name}" if is_taken else name)
        columns[subgroups[-1]] = values
    return pd.DataFrame(columns, index=range(len(dataset))), subgroups


@hosts.by_leader
def write_results(results: Results, record: dict[str, Any], dataset: Dataset, folds: Folds) -> None:
    """`record` is the content of config.json."""
    folder, metrics = Workdir(results.workdir), results.metrics
    write_csv(folder.path / "predictions.csv", results.predictions)
    if outlined := _outlined(dataset, folds):
        images = pd.concat(outlined.values()).drop(columns=["marks", "borders"])
        write_csv(folder.path / "outlines.csv", images)
    write_json(folder.path / "metrics.json", metrics)
    write_csv(folder.path / "model_table.csv", results.to_frame().reset_index())
    write_text(folder.path / "model_table.tex", tables.latex(metrics))
    curves = {name: [result.learning_curve for _, result in own] for name, own in folds.items()}
    drawn = {name: folder.load_figures(name) for name in metrics["models"]}
    if record["names_hidden"] and dataset.inputs.has_images:  # Some show training images.
        for name, own in drawn.items():
            for number in range(len(own)):
                remove(folder.path / "figures" / f"model-{name}-{number + 1}.svg")
        drawn = {
            name: {caption: svg for caption, svg in own.items() if "<image" not in svg}
            for name, own in drawn.items()
        }
    html, figures = page.render_run(
        metrics, results.predictions, record, dataset, curves, drawn, outlined
    )
    for name, content in figures.items():
        with atomic(folder.path / "figures" / name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    write_text(folder.path / "report.html", html)


def split_counts(dataset: Dataset, split: Split) -> dict[str, Any]:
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


def _predictions(dataset: Dataset, folds: Folds, descriptors: pd.DataFrame) -> pd.DataFrame:
    classes, positive, parts = dataset.classes, str(dataset.positive), []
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
                **prediction_columns(probabilities, classes, positive, threshold),
            }
            parts.append(pd.DataFrame(columns, index=rows))
    return pd.concat(parts).join(descriptors).reset_index(drop=True)


def _are_shared(splits: list[list[Split]]) -> bool:
    """Whether all models are tested on the same samples, split by split."""
    pairs = (pair for own in splits[1:] for pair in zip(splits[0], own, strict=True))
    return all(np.array_equal(first.test, other.test) for first, other in pairs)


def _predictors(dataset: Dataset) -> dict[str, Any]:
    """What the models saw: images or not, and each column's categories and missing cells."""
    has_images = dataset.inputs.has_images
    table: Features | None = dataset.clinical if has_images else dataset.inputs.as_table()
    if table is None:
        return {"images": True, "columns": {}}
    missing = table.gaps().sum()
    columns = {
        name: {"categories": categories, "missing": int(missing[name])}
        for name, categories in table.schema.items()
    }
    return {"images": has_images, "columns": columns}


def _costs(results: list[FoldResult], model: Path, parameters: int | None) -> dict[str, Any]:
    return {
        "train_seconds": float(np.mean([result.train_seconds for result in results])),
        # The median leaves out the one fold that compiled.
        "seconds_per_sample": float(np.median([r.predict_seconds / len(r.rows) for r in results])),
        "model_bytes": sum(
            p.stat().st_size for p in model.rglob("*") if p.is_file() and p.name not in MEMORY_FILES
        ),
        "parameters": parameters,
    }
