"""A run that starts from a saved model, and so must not be tested on what that model saw."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from mammojax.data import Dataset
from mammojax.errors import InputError
from mammojax.estimators.tags import parts_of
from mammojax.files import file_digest
from mammojax.models import inspection
from mammojax.models.fingerprints import find_copies
from mammojax.models.inputs import ImageInput
from mammojax.models.recipe import Recipe, set_everywhere
from mammojax.models.saving import load_model, load_training
from mammojax.models.stacking import IMAGES, member_folders

# The config's key, and the parameter by which an estimator takes a fitted one of its own class.
KEY = "start_from"


@dataclass(frozen=True)
class Start:
    """A saved model of images. Of a stack, its image model.

    Attributes:
        classifier: its fitted estimator.
        memory: the fingerprints of its training images.
        digest: of all its files.
        models: the names of the config's models that go on from it.
    """

    classifier: BaseEstimator
    memory: dict[str, np.ndarray]
    digest: str
    synthetic: bool
    models: list[str]

    @classmethod
    def load(cls, given: str, recipes: Iterable[Recipe]) -> Self:
        folder = Path(given).expanduser()
        folder = member_folders(folder).get(IMAGES, folder)
        parts = {own.name: list(parts_of(own.build(0, on_images=True))) for own in recipes}
        # The config runs this code anyway.
        model = load_model(folder, trust={type(part) for own in parts.values() for part in own})
        if not isinstance(model.inputs, ImageInput):
            raise InputError(f"{given}: {KEY} takes a model of images, and this is one of a table.")
        classifier = inspection.own_classifier(model.pipeline)
        kind = type(classifier)
        if KEY not in classifier.get_params(deep=False):
            raise InputError(
                f"{given}: a {kind.__name__} cannot be trained further. For {KEY}, train a model "
                "with this version's --config=best."
            )
        if not (models := [name for name, own in parts.items() if kind in map(type, own)]):
            raise InputError(f"{given}: holds a {kind.__name__}, and the config has no such model.")
        digest = file_digest(folder / "model.json")
        return cls(classifier, load_training(folder), digest, model.synthetic, models)

    def marking(self, dataset: Dataset) -> Dataset:
        """With the groups marked as `seen` that hold a copy of one of its training images."""
        dataset.inputs.as_images(dataset.name, KEY)
        copies, _ = find_copies(self.memory, dataset)
        seen = np.isin(dataset.groups, dataset.groups[copies])
        if seen.all():
            raise InputError(
                f"{dataset.name}: nothing is left to test on. Every group has a duplicate of an "
                f"image that the model of {KEY} was trained on."
            )
        return replace(dataset, seen=seen)

    def give_to(self, estimator: BaseEstimator) -> None:
        for part in list(parts_of(estimator)):
            if type(part) is type(self.classifier):
                part.set_params(**{KEY: FrozenEstimator(self.classifier)})

    def take_from(self, fitted: Pipeline) -> bool:
        """Let a new model stand alone, and say whether it went on from this one."""
        went_on = type(self.classifier) in map(type, parts_of(fitted))
        set_everywhere(fitted, KEY, None)
        if type(own := inspection.own_classifier(fitted)) is type(self.classifier):
            own.set_params(**{KEY: None})
        return went_on

    def findings(self, dataset: Dataset) -> dict[str, Any]:
        """Its block of metrics.json."""
        assert dataset.seen is not None
        return {
            "models": self.models,
            "model_sha256": self.digest,
            "training_images": len(self.memory["hashes"]),
            "trained_on_synthetic": self.synthetic,
            "not_tested_ids": dataset.ids[dataset.seen & dataset.is_original].tolist(),
        }
