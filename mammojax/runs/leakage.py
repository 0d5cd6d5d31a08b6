"""The leakage experiment: one model, scored honestly and under three common shortcuts.

This is the only place where a fit may see test samples, in arms whose names start with `leaky`.
Every arm trains on augmented copies, and is scored on the same originals.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mammojax.data import Dataset
from mammojax.data.images import augmented as copies
from mammojax.errors import InputError, listing
from mammojax.evaluation.intervals import negated
from mammojax.models.recipe import Recipe
from mammojax.runs.results import split_counts
from mammojax.selection.splits import Split, protocol_splits


class Arm(NamedTuple):
    """One way to score the model.

    Attributes:
        title: what it does, for the report.
        unit: what its splits keep whole: "group", "image" with its copies, or "copy".
        encoder: where a supervised encoder is fitted: "" for nowhere, "inside" or "before".
        control: the honest arm that differs from it in the shortcut alone.
    """

    title: str
    unit: str = "group"
    encoder: str = ""
    control: str | None = None


ARMS = {
    "grouped": Arm("Grouped split"),
    "leaky_by_image": Arm("Split by image", "image", control="grouped"),
    "leaky_augment_first": Arm("Augment, then split", "copy", control="grouped"),
    "grouped_encoder": Arm("Encoder fitted in each fold", encoder="inside"),
    "leaky_encoder_first": Arm(
        "Encoder fitted before the split", "group", "before", "grouped_encoder"
    ),
}


def recipes(settings: dict[str, Any]) -> dict[str, Recipe]:
    """The config's one model, under the name of each arm."""
    section = settings["leakage"]
    if not isinstance(section, dict) or section.keys() - {"copies"}:
        raise InputError(f"leakage is {section!r}; it must hold the one key copies.")
    changes = section.get("copies")
    if not (
        isinstance(changes, tuple | list)
        and changes
        and all(change in tuple(copies.CHANGES) for change in changes)
    ):
        raise InputError(f"leakage.copies must list some of {listing(copies.CHANGES)}.")
    if len(settings["models"]) != 1 or settings["protocol"] != "grouped":
        raise InputError("The leakage experiment takes one model, and makes its own splits.")
    (recipe,) = Recipe.all_of(settings).values()
    built = recipe.build(0, on_images=True)
    takes_encoder = isinstance(built, Pipeline) and get_tags(built[-1]).input_tags.two_d_array
    return {
        name: replace(recipe, name=name)
        for name, arm in ARMS.items()
        if takes_encoder or not arm.encoder
    }


def with_copies(dataset: Dataset, settings: dict[str, Any], sizes: list[int]) -> Dataset:
    """`dataset` and augmented copies of each image, unless it has some of its own."""
    dataset.inputs.as_images(dataset.name, "the leakage experiment")
    if not dataset.is_original.all():
        return dataset
    return copies.with_copies(dataset, settings["leakage"]["copies"], sizes, settings["seed"])


def splits(name: str, dataset: Dataset, plan: dict[str, Any]) -> list[Split]:
    """An arm's splits: stratified folds that keep its unit whole."""
    unit, rows = ARMS[name].unit, np.arange(len(dataset))
    if unit == "copy":
        scattered = replace(dataset, groups=rows, originals=rows, official_only=False)
        return [
            split._replace(test=split.test[dataset.is_original[split.test]])
            for split in protocol_splits(scattered, **plan)
        ]
    groups = dataset.originals if unit == "image" else dataset.groups
    return protocol_splits(replace(dataset, groups=groups, official_only=False), **plan)


def with_encoder(name: str, estimator: Any, X: Any, y: np.ndarray) -> BaseEstimator:
    """An arm's estimator. The encoder is a linear discriminant: it learns from the labels."""
    if not ARMS[name].encoder:
        return estimator
    *before, classifier = estimator.steps
    encoder = Pipeline([*before, ("discriminant", LinearDiscriminantAnalysis())])
    if ARMS[name].encoder == "before":
        encoder = FrozenEstimator(clone(encoder).fit(X, y))
    return Pipeline([("encode", encoder), classifier])


def findings(
    metrics: dict[str, Any], dataset: Dataset, splits_of: dict[str, list[Split]]
) -> dict[str, Any]:
    """What metrics.json says of each finished arm: its protocol, and what its shortcut adds."""
    pairs = {(pair["first"], pair["second"]): pair for pair in metrics["comparisons"]["pairs"]}
    arms = {}
    for name in metrics["models"]:
        arm, counts = ARMS[name], [split_counts(dataset, split) for split in splits_of[name]]
        pair = pairs.get((arm.control, name))
        arms[name] = {
            "title": arm.title,
            "leaky": arm.control is not None,
            "control": arm.control,
            "tested": sum(own["test"] for own in counts),
            "test_with_group_in_training": sum(
                own["test_with_group_in_training"] for own in counts
            ),
            "adds": pair and {metric: negated(pair[metric]) for metric in ("accuracy", "auc")},
        }
    protocols = {name: name if arm["leaky"] else "grouped" for name, arm in arms.items()}
    return {"protocols": protocols, "leakage": arms}
