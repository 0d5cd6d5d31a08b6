"""What a run trains, and on which splits. The loop itself knows no kind of experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from mammojax.data import Dataset
from mammojax.data.inputs import Inputs
from mammojax.models.recipe import Recipe
from mammojax.selection.splits import Split, protocol_splits


@dataclass(frozen=True)
class Arm:
    """One model of a run.

    Attributes:
        inputs: what it sees of the samples.
        units: running numbers of what its splits keep whole. None if the data dictates the splits.
        members: the arms that it is stacked on, by their role. They train first.
        is_member: whether a stack needs its out-of-fold scores from inside each training set.
        adapt: (estimator, X, y) -> the estimator to fit in its place.
    """

    recipe: Recipe
    inputs: Inputs
    splits: list[Split]
    units: np.ndarray | None
    members: dict[str, str] = field(default_factory=dict)
    is_member: bool = False
    adapt: Callable[[Any, Any, np.ndarray], BaseEstimator] | None = None

    @property
    def name(self) -> str:
        return self.recipe.name


class Experiment:
    """A config's models, compared on the same splits. Other experiments override its steps."""

    name: ClassVar[str] = "comparison"

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.recipes = Recipe.all_of(settings)

    @property
    def needs_images(self) -> bool:
        return not all(recipe.takes_tables for recipe in self.recipes.values())

    def samples(self, given: Dataset, image_sizes: Sequence[int]) -> Dataset:
        """The data set that is split."""
        return given

    def arms(self, dataset: Dataset) -> list[Arm]:
        splits, protocol = self.splits(dataset), self.settings["protocol"]
        units = {"grouped": dataset.groups, "paper": dataset.originals}.get(protocol)
        units = units if dataset.given_folds is None and dataset.seen is None else None
        return [Arm(recipe, dataset.inputs, splits, units) for recipe in self.recipes.values()]

    def splits(self, dataset: Dataset) -> list[Split]:
        keys = "protocol", "folds", "repeats", "test_size", "seed"
        return protocol_splits(dataset, **{key: self.settings[key] for key in keys})

    def findings(
        self, metrics: dict[str, Any], dataset: Dataset, arms: dict[str, Arm]
    ) -> dict[str, Any]:
        """What to add to metrics.json, given the `metrics` of the finished `arms`."""
        return {}
