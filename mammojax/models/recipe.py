"""From a model's entry in a config to a fitted estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from mammojax.config import COMPUTE_DTYPES, flat_keys
from mammojax.data import Dataset
from mammojax.errors import InputError, listing
from mammojax.estimators.adapters import CalibratedByGroup, LeadingComponents, MedianImputer
from mammojax.estimators.tags import Traits, traits_of
from mammojax.models.entries import estimator_of, require_storable
from mammojax.models.inputs import (
    IMAGE_FEATURES_HELP,
    MAX_IMAGE_SIZE,
    ImageInput,
    TableInput,
    are_image_features,
    several,
)
from mammojax.models.user_classifier import UserClassifier, needs_adapter
from mammojax.selection.folds import GroupedFolds
from mammojax.selection.members import fit_member, takes

_OF_VECTORS = ["image_features", "image_components", "scale", "encoder"]
_FINAL_STEP = "classify"
_MOST_SHARED_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Recipe:
    """A model's entry in a config: the keys below, and the estimator's own parameters.

    Attributes:
        estimator: a name in `ESTIMATORS`, or any scikit-learn classifier or its class.
        image_size: side of the square that images are stretched to. None: tables only.
        image_features: what a classifier of vectors sees of an image. Several backbones or
            functions give their features side by side.
        image_weights: each backbone's safetensors file; by default, from the Hugging Face hub.
        image_pooled: whether a backbone's last maps are averaged, or flattened.
        image_contrast: gain and offset of a linear change to every image's intensities.
        image_components: principal components to reduce those features to.
        scale: whether to standardise the features.
        encoder: the entry of a transformer that is fitted before the estimator.
        regions: parameters of a `RegionClassifier`, within which the estimator classifies an
            image's candidate regions. A table goes to the estimator itself.
        on_tables: the entry that stands in for this one on a table.
        search: values to try for some of the estimator's parameters.
        compute_dtype: of every network in the model that sees images.
    """

    name: str
    params: dict[str, Any]
    estimator: Any = None
    image_size: int | None = None
    image_features: Any = "pixels"
    image_weights: str | Sequence[str | None] | None = None
    image_pooled: bool = True
    image_contrast: Sequence[float] | None = None
    image_components: int | None = None
    scale: bool = False
    encoder: dict[str, Any] | None = None
    regions: dict[str, Any] | None = None
    on_tables: dict[str, Any] | None = None
    search: dict[str, Any] | None = None
    compute_dtype: str = "float32"

    @classmethod
    def of(cls, name: str, entry: dict[str, Any]) -> "Recipe":
        params = dict(entry)
        own = {key: params.pop(key) for key in _DEFAULTS if key in params}
        return cls(name, params, **own)

    @classmethod
    def all_of(cls, settings: dict[str, Any]) -> dict[str, "Recipe"]:
        """The models of a resolved config."""
        shared = {"compute_dtype": settings["compute_dtype"]}
        return {name: cls.of(name, shared | entry) for name, entry in settings["models"].items()}

    def __post_init__(self) -> None:
        self._check_values()
        self._check_parts()
        self._check_keys_apply()

    def _require(self, key: str, holds: Any, demand: str) -> None:
        if not holds:
            raise InputError(f"models.{self.name}.{key} is {getattr(self, key)!r}; {demand}.")

    def _check_values(self) -> None:
        features, weights = several(self.image_features), several(self.image_weights)
        size, count, contrast = self.image_size, self.image_components, several(self.image_contrast)
        self._require(
            "compute_dtype",
            self.compute_dtype in COMPUTE_DTYPES,
            f"it must be one of {listing(COMPUTE_DTYPES)}",
        )
        self._require(
            "image_size",
            size is None or (isinstance(size, int) and 16 <= size <= MAX_IMAGE_SIZE),
            f"it must lie between 16 and {MAX_IMAGE_SIZE}",
        )
        are_known = are_image_features(self.image_features)
        self._require("image_features", are_known, IMAGE_FEATURES_HELP)
        require_storable(f"models.{self.name}.image_features", features)
        self._require(
            "image_weights",
            len(weights) in (0, len(features)) and all(isinstance(w, str | None) for w in weights),
            f"it needs one entry for each of {listing(features)}: a file, or None",
        )
        self._require(
            "image_contrast",
            [isinstance(part, Real) for part in contrast] in ([], [True] * 2),
            "it must be a gain and an offset",
        )
        self._require(
            "image_components",
            count is None or (isinstance(count, int) and count >= 0),
            "it must be a positive whole number",
        )
        for key in ("scale", "image_pooled"):
            self._require(
                key, getattr(self, key) in (True, False, None), "it must be True or False"
            )
        for key in ("encoder", "on_tables", "search"):
            self._require(key, isinstance(getattr(self, key), dict | None), "it must be a dict")

    def _check_parts(self) -> None:
        classifier = self._classifier(seed=0)
        is_able = get_tags(classifier).estimator_type in ("classifier", None)
        is_able &= hasattr(classifier, "fit") and hasattr(classifier, "predict")
        if not is_able:
            raise InputError(f"models.{self.name}.estimator: {self._kind} is no classifier.")
        if self.encoder:
            self._require(
                "encoder", hasattr(self._encoder(0), "transform"), "that is no transformer"
            )
        if self.regions is not None:
            self._on_regions(classifier, seed=0)
        if self.on_tables:
            self._require(
                "on_tables",
                self.for_data(on_images=False).takes_tables and "image_size" not in self.on_tables,
                "it must be a model of tables alone",
            )
        for key, values in (self.search or {}).items():
            if not (values and isinstance(values, tuple | list)):
                raise InputError(
                    f"models.{self.name}.search.{key} must list values for a parameter of "
                    f"{self._kind}."
                )
            for value in values:
                entry = {**self.params, key: value, "estimator": self.estimator}
                estimator_of(f"models.{self.name}.search", entry, seed=0)

    def _check_keys_apply(self) -> None:
        """A key that changed nothing would mislead whoever reads the config."""
        takes_vectors = self._traits.takes_vectors
        if not takes_vectors:
            self._require("image_size", self.image_size, f"{self._kind} needs one")
        of_images = [key for key in _DEFAULTS if key.startswith("image_")] + ["regions"]
        for keys, applies, reason in (
            (of_images, self.image_size, "a model without an image_size takes only tables"),
            (_OF_VECTORS, takes_vectors, f"{self._kind} takes the images themselves"),
            (["image_features"], self.regions is None, "regions have features of their own"),
            (["image_weights"], self._frozen.backbones, "image_features names no backbone"),
        ):
            for key in () if applies else keys:
                self._require(key, not self._is_set(key), f"it does not apply, since {reason}")

    def for_data(self, on_images: bool) -> "Recipe":
        """This recipe, or the one that stands in for it on a table."""
        if on_images or not self.on_tables:
            return self
        return Recipe.of(f"{self.name}.on_tables", self.on_tables)

    @property
    def takes_tables(self) -> bool:
        return bool(self.on_tables) or (self._traits.takes_vectors and not self.has_backbone)

    @property
    def takes_lesions(self) -> bool:
        return takes(self.build(0, on_images=True), "lesions")

    @property
    def fits_on_one_core(self) -> bool:
        others = self.encoder, self.regions, self.on_tables
        return self._traits.single_threaded and all(part is None for part in others)

    @property
    def has_backbone(self) -> bool:
        """Whether its features come from a frozen backbone or a user's function."""
        return bool(self._frozen.sources)

    @property
    def _frozen(self) -> ImageInput:
        return ImageInput(0, self.image_features, weights=self.image_weights)

    @property
    def weights(self) -> list[tuple[str, str | None]]:
        """Each backbone that the model needs on images, with its file or None for the hub's."""
        frozen = [(own, file) for own, file in self._frozen.sources if isinstance(own, str)]
        return frozen + self._traits.backbones

    @property
    def named_keys(self) -> set[str]:
        """Every key that the entry sets, at any depth."""
        entry = {**self.params, "search": self.search, "encoder": self.encoder}
        return {key.rpartition(".")[2] for key in flat_keys(entry)}

    @property
    def _traits(self) -> Traits:
        return traits_of(self._classifier(seed=0))

    @property
    def _kind(self) -> str:
        return type(self._classifier(seed=0)).__name__

    @property
    def _sees_images(self) -> bool:
        """Whether the estimator gets the images themselves. One that takes either may be asked."""
        traits = self._traits
        asks_for_vectors = any(map(self._is_set, [*_OF_VECTORS, "regions"]))
        return traits.takes_images and not (traits.takes_vectors and asks_for_vectors)

    def _is_set(self, key: str) -> bool:
        return getattr(self, key) not in (_DEFAULTS[key], None, (None,))

    def input_for(self, dataset: Dataset, crops: bool) -> Any:
        """The `TableInput` or `ImageInput` that feeds this model with `dataset`."""
        user = f"model {self.name!r}"
        if self.image_size is None or (self.takes_tables and not dataset.inputs.has_images):
            table = dataset.inputs.as_table(dataset.name, f"{user} has no image_size, so it")
            return TableInput(table.schema, table.missing)
        features = None if self._sees_images or self.regions is not None else self.image_features
        return ImageInput(
            self.image_size,
            features,
            dataset.inputs.as_images(dataset.name, user).depth,
            crops,
            self.image_weights,
            self.image_pooled,
            self.image_contrast,
            self.compute_dtype,
        )

    def build(self, seed: int, on_images: bool, shared_fits: Path | None = None) -> BaseEstimator:
        """Everything that is fitted, as one estimator.

        Args:
            shared_fits: a folder for fitted encoders, so that models with the same one fit it once
                for each fold.
        """
        if self.on_tables and not on_images:
            return self.for_data(on_images).build(seed, on_images, shared_fits)
        classifier, prefix = self._classifier(seed), f"{_FINAL_STEP}__"
        steps: list[tuple[str, BaseEstimator]] = []
        if not (on_images or traits_of(classifier).handles_missing):
            steps.append(("impute", MedianImputer()))
        if needs_adapter(classifier):
            classifier, prefix = UserClassifier(classifier), f"{prefix}estimator__"
        if on_images and self.regions is not None:
            classifier, prefix = self._on_regions(classifier, seed), f"{prefix}estimator__"
        elif self.scale:
            steps.append(("scale", StandardScaler()))
        if on_images and self.image_components:
            steps.append(("reduce", LeadingComponents(self.image_components, seed)))
        if self.encoder:
            steps.append(("encode", self._encoder(seed)))
        if not hasattr(classifier, "predict_proba"):
            classifier = CalibratedByGroup(classifier, seed)
            prefix += "estimator__"
        pipeline = Pipeline([*steps, (_FINAL_STEP, classifier)])
        # An object keeps its own type, unless the config asks for another.
        if isinstance(self.estimator, str) or self._is_set("compute_dtype"):
            set_everywhere(pipeline, "compute_dtype", self.compute_dtype)
        # The cache pickles, which a user's class may not allow.
        if shared_fits and self.encoder and isinstance(self.encoder["estimator"], str):
            pipeline.memory = str(shared_fits)
        grid = {prefix + key: list(values) for key, values in (self.search or {}).items()}
        if len(candidates := ParameterGrid(grid)) == 1:
            return pipeline.set_params(**candidates[0])
        folds = GroupedFolds(3, seed)
        return GridSearchCV(pipeline, grid, scoring="accuracy", cv=folds, error_score="raise")

    def _classifier(self, seed: int) -> BaseEstimator:
        entry = {"estimator": self.estimator, **self.params}
        return estimator_of(f"models.{self.name}", entry, seed, tuple(_DEFAULTS))

    def _on_regions(self, classifier: BaseEstimator, seed: int) -> BaseEstimator:
        key = f"models.{self.name}.regions"
        fits = self.takes_tables and not (self.encoder or self.image_components)
        if not (fits and isinstance(self.regions, dict)):
            raise InputError(
                f"{key} must hold parameters, and goes with a classifier of tables that has no "
                "backbone, encoder or image_components."
            )
        entry = {**self.regions, "estimator": "RegionClassifier"}
        return estimator_of(key, entry, seed).set_params(estimator=classifier)

    def _encoder(self, seed: int) -> BaseEstimator:
        return estimator_of(f"models.{self.name}.encoder", self.encoder, seed)


# The keys of an entry that are not the estimator's parameters.
_DEFAULTS = {field.name: field.default for field in fields(Recipe)[2:]}


def set_everywhere(estimator: BaseEstimator, parameter: str, value: Any) -> BaseEstimator:
    """Set a parameter of each part that has it."""
    keys = [key for key in estimator.get_params() if key.endswith(f"__{parameter}")]
    return estimator.set_params(**dict.fromkeys(keys, value))


def fit_by_group(
    estimator: BaseEstimator,
    X: Any,
    y: np.ndarray,
    groups: np.ndarray,
    lesions: np.ndarray | None = None,
) -> Pipeline:
    """A fitted copy of what `Recipe.build` gave. Of a search, the winner."""
    fitted = fit_member(estimator, X, y, groups, lesions)
    fitted = fitted.best_estimator_ if isinstance(fitted, GridSearchCV) else fitted
    if getattr(fitted, "memory", None):
        joblib.Memory(fitted.memory, verbose=0).reduce_size(_MOST_SHARED_BYTES)
        fitted.memory = None
    return fitted
