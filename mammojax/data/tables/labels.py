"""Which column of a sheet holds the class."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from mammojax.data.classes import POSITIVE_NAMES, UNLABELLED, class_names, span
from mammojax.data.dataset import DataOptions
from mammojax.data.problems import Problems
from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables.sheet import Sheet, is_missing
from mammojax.errors import listing

MAX_CLASSES = 50

# Patterns for a whole name, lower case and without spaces.
_LABEL = re.compile(
    r"(class|target|true)?label|class(ification|name)?|diagnosis|target|outcome|pathology|y"
)
_DISEASE = re.compile(f"(?:is|has)?({'|'.join(POSITIVE_NAMES)}|malignancy)")
# In any other coding, as 1 and 2, either value could be the yes.
_ANSWERS = {"1": ("0", "-1"), "yes": ("no",), "y": ("n",), "true": ("false",)}


class Labels(NamedTuple):
    """`positive` and `disease` are those of `Dataset`."""

    values: np.ndarray
    column: str | None = None
    positive: str | None = None
    disease: str | None = None

    @classmethod
    def none(cls, count: int) -> "Labels":
        return cls(np.full(count, UNLABELLED, object))


def named(sheet: Sheet, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in sheet.cells if pattern.fullmatch(column_key(name).replace(" ", ""))]


def label_candidates(sheet: Sheet, options: DataOptions) -> list[str]:
    """`data.label`; else columns named like a label; else those whose values are known classes."""
    if options.label is not None:
        return [name for name in sheet.cells if column_key(name) == column_key(str(options.label))]
    passed_over = set(map(column_key, options.ignore))

    def few(names: list[str]) -> list[str]:
        free = (name for name in names if column_key(name) not in passed_over)
        return [name for name in free if sheet.cells[name].nunique() <= MAX_CLASSES]

    if by_name := few(named(sheet, _LABEL) + named(sheet, _DISEASE)):
        return _coarsest(sheet, by_name)
    head = sheet.cells.head(50).to_numpy(object)
    worded = [any(cell[:1].isalpha() for cell in column) for column in head.T]
    values = {
        name: set(class_names(sheet.cells[name].unique()))
        for name in few(sheet.cells.columns[worded].tolist())
    }
    with_disease = [name for name, own in values.items() if {"malignant", "cancer"} & own]
    # A small site may have had no cancer.
    return with_disease or [name for name, own in values.items() if own - {"normal"} == {"benign"}]


def _coarsest(sheet: Sheet, names: list[str]) -> list[str]:
    """The one column of known classes, if the others only tell their subtypes; else all."""
    known = [name for name in names if all(map(span, sheet.cells[name].unique()))]
    if len(known) != 1 or len(names) == 1:
        return names
    tables = (
        pd.crosstab(sheet.cells[name].to_numpy(), sheet.cells[known[0]].to_numpy())
        for name in names
    )
    return (
        known if all(own.max(axis=1).sum() >= 0.97 * len(sheet.cells) for own in tables) else names
    )


def read_labels(
    sheet: Sheet, options: DataOptions, problems: Problems, required: bool = True
) -> Labels:
    candidates = label_candidates(sheet, options)
    if options.label is not None:
        candidates = [sheet.find(options.label, "data.label")]
    if len(candidates) != 1:
        if candidates or required:
            found = "it could be" if candidates else "there are"
            names = listing(candidates or sheet.cells, 40)
            problems.add(
                f"cannot tell which column holds the class: {found} {names}.", label="COLUMN"
            )
        return Labels.none(len(sheet.cells))
    (name,) = candidates
    cells = sheet.cells[name]
    labels, is_gap = class_names(cells.tolist()), is_missing(cells).to_numpy()
    if is_gap.any():
        problems.add(
            f"column {name!r} has no value on line {listing(cells.index[is_gap])}. Fill it in, or "
            "remove the row."
        )
    by_key = {value_key(own): own for own in set(labels[~is_gap])}
    if len(by_key) > MAX_CLASSES:
        problems.add(
            f"column {name!r} has {len(by_key)} different values, too many for classes (at most "
            f"{MAX_CLASSES}).",
            label="COLUMN",
        )
        return Labels.none(len(labels))
    # Only a column named for the disease says which of 0 and 1, or yes and no, is positive.
    if heading := _DISEASE.fullmatch(column_key(name).replace(" ", "")):
        for yes, noes in _ANSWERS.items():
            if yes in by_key and by_key.keys() <= {yes, *noes} and len(by_key) <= 2:
                asked = span(heading[1].replace("malignancy", "malignant")) or ()
                disease = {1: "malignant", 2: "abnormal"}.get(len(asked))
                return Labels(labels, name, by_key[yes], disease)
    return Labels(labels, name)
