"""The stateless side of a model: how samples become its estimator's `X`.

A description of it is saved with the model: `columns` for a table, and `image_size`, `bit_depth`
and `crops` for images.
"""

from pathlib import Path
from typing import Any

import numpy as np

from mammojax.data import Dataset
from mammojax.data.columns import sample_ids
from mammojax.data.features import Features, match_features
from mammojax.data.images import ImageArray, Images, require_readable, survey
from mammojax.data.loading import find_unlabelled
from mammojax.data.sheet import Sheet
from mammojax.errors import InputError


def training_inputs(
    name: str, image_size: int | None, dataset: Dataset, crops: bool
) -> tuple[np.ndarray | ImageArray, dict[str, Any]]:
    """All of a data set's samples for model `name`, and the description to save."""
    inputs = dataset.inputs
    if isinstance(inputs, Features) and image_size is None:
        return inputs.values, {"columns": inputs.schema}
    if isinstance(inputs, Images) and image_size is not None:
        description = {"image_size": image_size, "bit_depth": inputs.depth, "crops": crops}
        return inputs.resized(image_size), description
    has, needs = ("images", "a table") if image_size is None else ("a table", "images")
    raise InputError(f"{dataset.name}: holds {has}, but model {name!r} takes {needs}.")


def new_inputs(
    description: dict[str, Any], source: str | Path
) -> tuple[list[str], np.ndarray | ImageArray]:
    """The ids and inputs of new samples, prepared as the training samples were."""
    found = find_unlabelled(source, "image_size" in description, description.get("crops", False))
    if isinstance(found, Sheet):
        return sample_ids(found).tolist(), match_features(found, description["columns"]).values
    sources, size = list(found.values()), description["image_size"]
    images = Images.of(sources, require_readable(survey(sources, [size])))
    depth = description["bit_depth"] or images.depth
    if depth and images.depth and images.depth > depth:
        raise InputError(
            f"{source}: holds {images.depth}-bit images, but the model was trained on {depth}-bit "
            "ones. Save them on the training images' scale, or in a format that states the depth."
        )
    return list(found), Images(sources, images.infos, depth).resized(size)
