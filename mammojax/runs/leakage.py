"""The leakage experiment: one model, scored honestly and under three common shortcuts.

This is the only place where a fit may see test samples, in arms whose names start with `leaky`.
Every arm trains on augmented copies, and is scored on the same originals.
"""

import functools
from collections.abc import Sequence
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
from mammojax.runs.experiment import Arm, Experiment
from mammojax.runs.results import split_counts
from mammojax.selection.splits import Split


class Variant(NamedTuple):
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


_VARIANTS = {
    "grouped": Variant("Grouped split"),
    "leaky_by_image": Variant("Split by image", "image", control="grouped"),
    "leaky_augment_first": Variant("Augment, then split", "copy", control="grouped"),
    "grouped_encoder": Variant("Encoder fitted in each fold", encoder="inside"),
    "leaky_encoder_first": Variant(
        "Encoder fitted before the split", "group", "before", "grouped_encoder"
    ),
}


class Leakage(Experiment):
    """The config's one model, under the name of each variant."""

    name = "leakage"
    needs_images = True

    def __init__(self, settings: dict[str, Any]) -> None:
        section = settings[self.name]
        if not isinstance(section, dict) or section.keys() - {"copies"}:
            raise InputError(f"leakage is {section!r}; it must hold the one key copies.")
        changes = section.get("copies")
        if not (
            isinstance(changes, tuple | list)
            and changes
            and all(change in tuple(copies.CHANGES) for change in changes)
        ):
            raise InputError(f"leakage.copies must list some of {listing(copies.CHANGES)}.")
        data = settings["data"]
        if len(settings["models"]) != 1 or settings["protocol"] != "grouped" or data["fold"]:
            raise InputError("The leakage experiment takes one model, and makes its own splits.")
        if data["features"]:
            raise InputError("The leakage experiment takes images alone, without data.features.")
        super().__init__(settings)
        self.changes, (recipe,) = changes, self.recipes.values()
        built = recipe.build(0, on_images=True)
        takes_encoder = isinstance(built, Pipeline) and get_tags(built[-1]).input_tags.two_d_array
        self.recipes = {
            name: replace(recipe, name=name)
            for name, variant in _VARIANTS.items()
            if takes_encoder or not variant.encoder
        }

    def samples(self, given: Dataset, image_sizes: Sequence[int]) -> Dataset:
        """With augmented copies of each image, unless it has some of its own."""
        given.inputs.as_images(given.name, "the leakage experiment")
        if not given.is_original.all():
            return given
        return copies.with_copies(given, self.changes, image_sizes, self.settings["seed"])

    def arms(self, dataset: Dataset) -> list[Arm]:
        rows = np.arange(len(dataset))
        units = {"group": dataset.groups, "image": dataset.originals, "copy": rows}
        splits: dict[str, list[Split]] = {}
        for unit, groups in units.items():
            originals = rows if unit == "copy" else dataset.originals
            keys = dataset.fold_keys if unit == "group" else None
            regrouped = replace(
                dataset, groups=groups, originals=originals, fold_keys=keys, official_only=False
            )
            splits[unit] = [
                split._replace(test=split.test[dataset.is_original[split.test]])
                for split in self.splits(regrouped)
            ]
        arms = []
        for name, recipe in self.recipes.items():
            _, unit, encoder, _ = _VARIANTS[name]
            adapt = functools.partial(_with_encoder, encoder == "before") if encoder else None
            arms.append(Arm(recipe, dataset.inputs, splits[unit], units[unit], adapt=adapt))
        return arms

    def findings(
        self, metrics: dict[str, Any], dataset: Dataset, arms: dict[str, Arm]
    ) -> dict[str, Any]:
        """Each arm's protocol, and what its shortcut adds."""
        pairs = {(pair["first"], pair["second"]): pair for pair in metrics["comparisons"]["pairs"]}
        found = {}
        for name, arm in arms.items():
            title, *_, control = _VARIANTS[name]
            counts = [split_counts(dataset, split) for split in arm.splits]
            pair = pairs.get((control, name))
            found[name] = {
                "title": title,
                "leaky": control is not None,
                "control": control,
                "tested": sum(own["test"] for own in counts),
                "test_with_group_in_training": sum(
                    own["test_with_group_in_training"] for own in counts
                ),
                "adds": pair and {metric: negated(pair[metric]) for metric in ("accuracy", "auc")},
            }
        protocols = {name: name if own["leaky"] else "grouped" for name, own in found.items()}
        return {"protocols": protocols, self.name: found}


def _with_encoder(is_fitted_first: bool, estimator: Any, X: Any, y: np.ndarray) -> BaseEstimator:
    """The encoder is a linear discriminant: it learns from the labels."""
    *before, classifier = estimator.steps
    encoder = Pipeline([*before, ("discriminant", LinearDiscriminantAnalysis())])
    if is_fitted_first:
        encoder = FrozenEstimator(clone(encoder).fit(X, y))
    return Pipeline([("encode", encoder), classifier])
