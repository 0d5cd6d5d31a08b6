"""Using a saved model on new samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mammojax.commands.applying import Applied, Predictor, apply
from mammojax.commands.masks import MaskFolder
from mammojax.data import DataOptions, Dataset
from mammojax.data.in_memory import Given, as_sources
from mammojax.data.inputs import Inputs
from mammojax.data.loading import Data
from mammojax.errors import InputError, listing
from mammojax.evaluation.levels import LEVELS, combine_probabilities
from mammojax.evaluation.predictions import prediction_columns
from mammojax.models.inputs import ImageInput
from mammojax.models.new_samples import new_images, new_rows
from mammojax.models.saving import Model


def predict(
    model: str | Path,
    data: Given,
    *,
    per: str | None = None,
    masks: str | Path | None = None,
    groups: ArrayLike | None = None,
    options: DataOptions | None = None,
    trust: Sequence[Any] = (),
) -> pd.DataFrame:
    """`id`, `predicted`, `p_<class>`, `flagged` and `unfamiliar` for each sample.

    `flagged` is the screening threshold's answer. `unfamiliar` marks a sample far from the training
    data or with too few values, whose prediction deserves no trust. With missing values or
    unknown categories, `imputed` counts them in each row.

    Args:
        model: a run's `models/NAME` folder.
        data: a table or DataFrame with the model's columns in any order; an image, a folder or a
            manifest; or an array of rows or images. Labels are not needed.
        per: "breast", "exam" or "patient" gives a row for each, under its running number. "image"
            adds those numbers to each sample's row.
        masks: a folder for each image's mask, and for a table of the lesions' boxes and scores.
        groups: for `per`, the patient of each row of an array or a DataFrame.
        options: the `data` keys of a config, as for naming the table beside the images.
        trust: the classes of your own that the model may load.
    """
    predictor = Predictor.load(model, trust)
    folder = None if masks is None else MaskFolder(Path(masks).expanduser(), predictor)
    ids, applied, table = predict_samples(predictor, data, per, groups, options)
    if folder:
        folder.write(ids, applied)
    return table


class Predicted(NamedTuple):
    ids: list[str]
    applied: Applied
    table: pd.DataFrame


def predict_samples(
    predictor: Predictor,
    data: Given,
    per: str | None = None,
    groups: ArrayLike | None = None,
    options: DataOptions | None = None,
) -> Predicted:
    if per not in (None, "image", *LEVELS):
        raise InputError(f"per is {per!r}; choose from {listing(['image', *LEVELS])}.")
    options = options or DataOptions()
    sources, options = as_sources(
        data, options, groups=groups, schema=predictor.columns, needs_labels=False
    )
    if len(sources) != 1:
        raise InputError("predict takes one data set at a time.")
    if not (
        per or predictor.members or options != DataOptions() or predictor.reads_folders(sources)
    ):
        ids, samples = read_samples(predictor.model, sources[0])
        applied = apply(predictor.model, samples)
        return Predicted(ids, applied, applied.table(ids))

    dataset = predictor.read(sources, options, is_labelled=False)
    ids, applied = dataset.ids.tolist(), predictor.apply(dataset)
    table = applied.table(ids)
    return Predicted(ids, applied, _per_level(table, applied, dataset, per) if per else table)


def read_samples(model: Model, data: Data) -> tuple[list[str], Inputs]:
    """Ids and inputs alone, with no search for who is who."""
    if isinstance(inputs := model.inputs, ImageInput):
        return new_images(data, inputs.size, inputs.bit_depth, inputs.crops)
    return new_rows(data, inputs.columns, inputs.missing)


def _per_level(table: pd.DataFrame, applied: Applied, dataset: Dataset, level: str) -> pd.DataFrame:
    hierarchy = {"breast": dataset.breasts, "exam": dataset.exams, "patient": dataset.patients}
    numbers = {name: own for name, own in hierarchy.items() if own is not None}
    if len(dataset) == 1:
        numbers = dict.fromkeys(hierarchy, np.zeros(1, int))
    if level == "image":
        return table.assign(**numbers)
    if level not in numbers:
        raise InputError(
            f"{dataset.name}: --per={level}, but nothing tells each sample's {level}. Give the "
            "patient and the side in columns of its table, or name them with data.group or "
            "data.pattern."
        )
    rows, probabilities = combine_probabilities(applied.probabilities, hierarchy | numbers, level)
    units, model = numbers[level], applied.model
    marks = pd.DataFrame({"samples": 1, **applied.marks()}).groupby(units).sum().loc[units[rows]]
    columns = {
        "id": units[rows],
        # No `flagged`: the threshold was set for single samples.
        **prediction_columns(probabilities, model.classes, model.positive),
        **marks.astype({"unfamiliar": bool}).to_dict("list"),
        **{name: numbers[name][rows] for name in LEVELS[LEVELS.index(level) :] if name in numbers},
        **table.iloc[rows].filter(["trained_on"]).to_dict("list"),
    }
    return pd.DataFrame(columns)
