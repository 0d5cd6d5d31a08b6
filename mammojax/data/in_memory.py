"""DataFrames and arrays, in the forms that the readers give for files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mammojax.data.classes import UNLABELLED, class_names
from mammojax.data.dataset import DataOptions, Dataset, merge_groupings, running_numbers
from mammojax.data.images.sources import LoadedSource
from mammojax.data.loading import Data
from mammojax.data.readers.listing import Entry, Listing
from mammojax.data.spelling import column_key
from mammojax.data.tables.features import Features, Schema
from mammojax.data.tables.reading import copied_rows
from mammojax.data.tables.sheet import Sheet, text_frame
from mammojax.errors import InputError, listing

# What `run`, `predict` and `evaluate` take as `data`.
type Given = Data | pd.DataFrame | ArrayLike | Sequence[Data | pd.DataFrame]

_FRAME, _ARRAY = "DataFrame", "array"


def as_sources(
    data: Given,
    options: DataOptions,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    schema: Schema | None = None,
    needs_labels: bool = True,
) -> tuple[list[Data], DataOptions]:
    """What `load_dataset` takes, and the options that read it.

    Args:
        labels, groups: one for each row of a DataFrame or an array, matched by position.
        schema: a saved model's columns, which those of an array stand for in their order.
    """
    items: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    given = {key: own for key, own in (("label", labels), ("group", groups)) if own is not None}
    if all(isinstance(own, Data | pd.DataFrame) for own in items):
        if not given:
            return [_sheet(own) if isinstance(own, pd.DataFrame) else own for own in items], options
        if len(items) != 1 or not isinstance(items[0], pd.DataFrame):
            raise InputError(
                "labels and groups go with one DataFrame or array. For files, or several data "
                "sets, name their columns with data.label and data.group."
            )
        return _with_columns(items[0], given, options)
    if any(isinstance(own, str | Path | pd.DataFrame) for own in items):
        raise InputError("An array cannot be pooled with other data. Pass it as a DataFrame.")
    if needs_labels and labels is None:
        raise InputError("An array needs labels, and groups if a patient has several samples.")

    samples: Any = data if isinstance(data, list | tuple) else np.asarray(data)
    if getattr(samples, "ndim", 1) == 0 or not len(samples):
        raise InputError(f"data is an empty or unknown {type(data).__name__}; pass dense arrays.")
    count = len(samples)
    columns = {key: _column(key, own, count) for key, own in given.items()}
    classes = class_names(columns.get("label", [UNLABELLED] * count))
    if np.ndim(samples[0]) >= 2:
        return [_images(samples, classes, columns.get("group"))], options
    features = _features(samples, schema)
    if any([options.features, options.ignore, options.group, options.site]):
        frame = pd.DataFrame(features.values, columns=list(features.schema))
        return _with_columns(frame, given, options)
    return [_rows(features, classes, columns.get("group"))], options


def _texts(values: pd.Series) -> list[str]:
    """Cells as a table's reader gets them. A number reads back as the very same float."""

    def text(value: Any) -> str:
        if not isinstance(value, float | np.floating):
            return str(value).strip()
        digits = repr(float(value)).removesuffix(".0")
        # A point before three digits could also separate thousands.
        return digits + "0" * (digits[-4:-3] == "." and digits[-3:].isdigit())

    gaps = pd.isna(values.array).tolist()
    return ["" if gap else text(own) for own, gap in zip(values.tolist(), gaps, strict=True)]


def _sheet(frame: pd.DataFrame) -> Sheet:
    """An index with a name, such as the patient's, counts as a column."""
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    names = [f"x{name}" if isinstance(name, int) else " ".join(str(name).split()) for name in frame]
    keys = pd.Index(map(column_key, names))
    if keys.has_duplicates:
        raise InputError(
            f"{_FRAME}: more than one column is named {listing(keys[keys.duplicated()])}."
        )
    grid = np.array([_texts(column) for _, column in frame.items()], object).T
    return Sheet(_FRAME, text_frame(grid, range(1, len(frame) + 1), names), has_header=True)


def _with_columns(
    frame: pd.DataFrame, given: dict[str, Any], options: DataOptions
) -> tuple[list[Data], DataOptions]:
    sheet = _sheet(frame)
    for key, values in given.items():
        if getattr(options, key) is not None:
            raise InputError(f"Give either {key}s or data.{key}, not both.")
        name, taken = key, set(map(column_key, sheet.cells))
        while column_key(name) in taken:
            name = f"given {name}"
        sheet.cells[name] = _column(key, values, len(frame))
        options = replace(options, **{key: name})  # type: ignore[arg-type]
    return [sheet], options


def _column(key: str, values: Any, count: int) -> list[str]:
    if np.shape(values) != (count,):
        raise InputError(f"{key}s has the shape {np.shape(values)}, but there are {count} samples.")
    texts = _texts(pd.Series(list(values), dtype=object))
    if len(gaps := [place for place, text in enumerate(texts) if not text]):
        raise InputError(f"{key}s has no value at position {listing(gaps)}.")
    return texts


def _features(rows: Any, schema: Schema | None) -> Features:
    try:
        values = np.array(rows, float)
    except (ValueError, TypeError) as error:
        raise InputError(
            "An array must hold rows of numbers, all of one length. Pass text in a DataFrame."
        ) from error
    if values.ndim != 2 or not values.size or np.isinf(values).any():
        raise InputError(
            f"The array of shape {values.shape} must be (samples, features), with finite numbers "
            "or NaN for a missing value."
        )
    if schema is None:
        schema = dict.fromkeys(f"x{place}" for place in range(values.shape[1]))
    if len(schema) != values.shape[1] or any(schema.values()):
        raise InputError(
            f"The array's {values.shape[1]} columns of numbers are not the model's {len(schema)}: "
            f"{listing(schema)}. Pass a DataFrame with those columns."
        )
    return Features(values, schema)


def _rows(features: Features, labels: np.ndarray, groups: list[str] | None) -> Dataset:
    """Every column is a feature."""
    rows, copies = np.arange(len(features)), copied_rows(features.values)
    patients = None if groups is None else running_numbers(groups)
    found = {"groups": patients, "identical rows": copies}
    groupings = {name: own for name, own in found.items() if own is not None}
    return Dataset(
        name=_ARRAY,
        inputs=features,
        ids=(rows + 1).astype(str).astype(object),
        labels=labels,
        groups=merge_groupings(rows, *groupings.values()),
        grouped_by=" and ".join(groupings) or "row",
        patients=patients,
        originals=rows,
        official_split=np.full(len(rows), "", object),
        duplicates=copies,
        roles=dict.fromkeys(features.schema, "feature"),
    )


def _images(images: Any, labels: np.ndarray, groups: list[str] | None) -> Listing:
    entries = []
    for row, image in enumerate(map(np.asarray, images)):
        has_layout = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3))
        if not (has_layout and image.size and image.dtype.kind in "buif"):
            raise InputError(
                f"images[{row}] is {image.dtype} of shape {image.shape}; an image holds numbers, "
                "as (height, width) or (height, width, 1 or 3 channels)."
            )
        source = LoadedSource.of_array(f"images[{row}]", image)
        entries.append(Entry(str(row + 1), source, labels[row], groups[row] if groups else None))
    return Listing(_ARRAY, entries)
