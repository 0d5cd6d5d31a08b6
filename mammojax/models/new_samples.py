"""Samples for a saved model, read as its training samples were. They need no labels."""

from collections.abc import Sequence
from dataclasses import replace

from mammojax.data.dataset import Dataset
from mammojax.data.images.collection import Images, require_readable, survey
from mammojax.data.loading import Data, find_images, find_table
from mammojax.data.tables.features import Features, Schema, match_features
from mammojax.data.tables.headings import sample_ids
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError, listing


def new_rows(
    source: Data, schema: Schema, missing: Sequence[str] = ()
) -> tuple[list[str], Features]:
    """Ids, and the columns of `schema`. The words in `missing` are empty cells."""
    found = find_table(source)
    if isinstance(found, Sheet):
        return sample_ids(found).tolist(), match_features(found.blanked(missing), schema)
    return found.ids.tolist(), exported_features(found, schema)


def exported_features(dataset: Dataset, schema: Schema) -> Features:
    features = dataset.inputs.as_table(dataset.name)
    if features.schema != schema:
        raise InputError(
            f"{dataset.name}: these are not the features that the model was trained on."
        )
    return features


def new_images(
    source: Data, size: int, bit_depth: int | None, crops: bool
) -> tuple[list[str], Images]:
    found = find_images(source, crops, [size])
    sources = list(found.values())
    images = Images.of(sources, require_readable(survey(sources, [size])))
    return list(found), at_depth(images, bit_depth, source)


def at_depth(images: Images, bit_depth: int | None, source: Data) -> Images:
    """Files that state no bit depth take that of the training files, or else each its own."""
    deeper = {
        str(file): info.guessed_depth
        for file, info in zip(images.sources, images.infos, strict=True)
        if bit_depth and info.guessed_depth and info.guessed_depth > bit_depth
    }
    if deeper:
        raise InputError(
            f"{source}: holds {max(deeper.values())}-bit images ({listing(deeper, 3)}), but the "
            f"model was trained on {bit_depth}-bit ones. Save them on the training images' scale, "
            "or in a format that states the depth."
        )
    return replace(images, depth=bit_depth)
