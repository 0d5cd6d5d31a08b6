"""Deep features of a data set, for the user's own code."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from ml_collections import ConfigDict

from mammojax.config import resolve
from mammojax.data import DataOptions, load_dataset
from mammojax.data.tables.feature_file import is_plain_export, write_feature_file
from mammojax.errors import InputError, listing
from mammojax.files.destination import Destination
from mammojax.models.preflight import require_devices
from mammojax.models.recipe import Recipe
from mammojax.training import cache_compilations, hosts


@runtime_checkable
class _HasFrozenFeatures(Protocol):
    """An estimator with a frozen backbone of its own."""

    weights: str | None

    def frozen_features(self, X: Any) -> np.ndarray: ...


def export_features(config: ConfigDict, data: list[str], out: Path, only: str | None = None) -> str:
    """Write the features of the first frozen backbone, or of model `only`, and describe them.

    Nothing is fitted, so the file can be split afterwards without a leak, by its `groups`.
    """
    if out.suffix != ".npz":
        raise InputError(f"{out}: --out must be a .npz file.")
    require_devices()
    destination = Destination(out, data, is_plain_export)
    settings = resolve(config)
    recipes = Recipe.all_of(settings)
    frozen = {name: own for name, own in recipes.items() if own.has_backbone or _extractor(own)}
    if not frozen:
        raise InputError("No model of this config has a frozen backbone. Try --config=transfer.")
    if only is not None and only not in frozen:
        raise InputError(
            f"--only is {only!r}; the models with a frozen backbone are {listing(frozen)}."
        )
    recipe = frozen[only or next(iter(frozen))]

    options = DataOptions(**settings["data"])
    dataset = load_dataset(
        data, options, [recipe.image_size] if recipe.image_size else [], needs_images=True
    )
    cache_compilations()
    feed = recipe.input_for(dataset, options.crops)
    features, source = feed.of(dataset.inputs), " and ".join(feed.names)
    if extractor := _extractor(recipe):
        features = extractor.frozen_features(features)
        source = f"pooled {Path(extractor.weights or 'dinov2').name} tokens"
    made_by = f"{source} at {recipe.image_size} px"

    @hosts.by_leader
    def write() -> None:
        with destination.writing() as path:
            write_feature_file(path, dataset, features, made_by)

    write()
    kind = "synthetic images" if dataset.synthetic else "images"
    return f"{features.shape[1]} features ({made_by}) of {len(dataset)} {kind}"


def _extractor(recipe: Recipe) -> _HasFrozenFeatures | None:
    parts = recipe.build(0, on_images=True).get_params().values()
    return next((part for part in parts if isinstance(part, _HasFrozenFeatures)), None)
