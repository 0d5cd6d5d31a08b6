"""Which columns of a sheet hold the label, the ids and the official split."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammojax.data.classes import POSITIVE_NAMES, class_names
from mammojax.data.dataset import DataOptions, running_numbers
from mammojax.data.sheet import Sheet, is_missing
from mammojax.data.spelling import column_key, value_key
from mammojax.errors import InputError, listing

MAX_CLASSES = 50

# Patterns for a whole name, lower case and without spaces.
_ID_WORD = "(id|uid|identifier|no|nr|num|number|code|codenumber|name|#)"
_LABEL = re.compile(
    r"(class|target|true)?label|class(ification|name)?|diagnosis|target|outcome|pathology|y"
)
_DISEASE = re.compile(f"(is|has)?({'|'.join(POSITIVE_NAMES)}|malignancy)")
_PATIENT = re.compile(
    f"(patient|subject|participant|person|woman|pat|pt){_ID_WORD}?|idpatient|pid|mrn|(full)?name"
)
_SAMPLE = re.compile(
    f"(sample|case|record|row|image|specimen|file){_ID_WORD}?|{_ID_WORD}|index|idx|(file|image)?path|unnamed:\\d+"
)
# Any other name with the word "id" at one end: site_id, StudyUID.
_OTHER_ID = re.compile(r"(?i:^id[\s_.-].*|.*[\s_.-]u?id)|.*[a-z](U?ID|Id)")
_SIDES = {
    **dict.fromkeys(["train", "training", "val", "valid", "validation", "dev"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Roles:
    """A labelled sheet's columns by role. `rest` are features, or a manifest's subgroups."""

    labels: np.ndarray
    positive: str | None
    groups: dict[str, np.ndarray]
    patients: np.ndarray | None
    official_split: np.ndarray
    rest: list[str]
    notes: list[str]


def named(sheet: Sheet, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in sheet.cells if pattern.fullmatch(column_key(name).replace(" ", ""))]


def side_of(name: str) -> str:
    """The side of an official split that `name` stands for, or "". Validation data trains."""
    return _SIDES.get(value_key(name).removesuffix("-set"), "")


def sample_ids(sheet: Sheet) -> np.ndarray:
    """The sheet's own sample ids, or else row numbers from 1. A repeat gets "#2" and so on."""
    columns = [name for name in _sample_columns(sheet) if not is_missing(sheet.cells[name]).any()]
    if not columns:
        return np.array([str(row + 1) for row in range(len(sheet.cells))], object)
    ids = sheet.cells[min(columns, key=lambda name: column_key(name) != "id")]
    repeat = ids.groupby(ids).cumcount() + 1
    return ids.where(repeat == 1, ids + "#" + repeat.astype("str")).to_numpy(object)


def assign_roles(sheet: Sheet, options: DataOptions) -> Roles:
    ignored = {sheet.find(name, "data.ignore") for name in options.ignore}
    label = _label_column(sheet, options, ignored)
    labels = class_names(sheet.complete(label))
    if len(set(labels)) > MAX_CLASSES:
        raise InputError(
            f"{sheet.name}: column {label!r} has {len(set(labels))} different values, too many for "
            f"classes (at most {MAX_CLASSES}). Name the class column with --config.data.label=NAME."
        )
    # Only a column named for the disease says which of 0 and 1, or yes and no, is positive.
    affirmed = [name for name in set(labels) if value_key(name) in ("1", "yes", "y", "true")]
    positive = affirmed[0] if affirmed and label in named(sheet, _DISEASE) else None

    free = [name for name in sheet.cells if name != label and name not in ignored]
    patient = [name for name in named(sheet, _PATIENT) if name in free]
    sample = [name for name in _sample_columns(sheet) if name in free]
    other = [
        name
        for name in free
        if name not in patient + sample
        and (_OTHER_ID.fullmatch(name) or column_key(name) == "group")
    ]
    if options.group is not None:
        grouping = [sheet.find(options.group, "data.group")]
    elif patient or len(repeating := [n for n in other if not sheet.cells[n].is_unique]) < 2:
        grouping = patient + sample if patient else sample + repeating
    else:
        raise InputError(
            f"{sheet.name}: {listing(repeating)} could each identify the patient. Name the one "
            "that does with --config.data.group=NAME."
        )
    groups = {name: _identities(sheet.complete(name)) for name in grouping}
    known_patients = grouping if options.group is not None else patient

    official_split = np.full(len(labels), "", object)
    rest, notes = [], []
    for name in (name for name in free if name not in grouping):
        column = sheet.cells[name]
        values = column.unique()
        if name in patient + sample + other or _is_index(column, sheet.has_header):
            notes.append(f"Column {name!r} is an id, so it is not used.")
        elif is_missing(column).all():
            notes.append(f"Column {name!r} is empty, so it is not used.")
        elif all(map(side_of, values)):
            official_split = column.map(side_of).to_numpy(object)
        elif len(values) <= MAX_CLASSES and _restates(column, labels):
            notes.append(f"Column {name!r} restates the label, so it is not used.")
        else:
            rest.append(name)
    patients = groups[known_patients[0]] if known_patients else None
    return Roles(labels, positive, groups, patients, official_split, rest, notes)


def label_candidates(sheet: Sheet, ignored: set[str]) -> list[str]:
    """Columns named like a label or, failing those, columns whose values are known classes."""
    few = [n for n in sheet.cells if n not in ignored and sheet.cells[n].nunique() <= MAX_CLASSES]
    by_name = [name for name in named(sheet, _LABEL) + named(sheet, _DISEASE) if name in few]
    return by_name or [
        name
        for name in few
        if {"malignant", "cancer"} & set(class_names(sheet.cells[name].unique()))
    ]


def _label_column(sheet: Sheet, options: DataOptions, ignored: set[str]) -> str:
    if options.label is not None:
        return sheet.find(options.label, "data.label")
    candidates = label_candidates(sheet, ignored)
    if len(candidates) == 1:
        return candidates[0]
    found = (
        f"it could be {listing(candidates)}"
        if candidates
        else f"there are {listing(sheet.cells, 40)}"
    )
    raise InputError(
        f"{sheet.name}: cannot tell which column holds the class: {found}. Name it with "
        "--config.data.label=NAME."
    )


def _sample_columns(sheet: Sheet) -> list[str]:
    people = named(sheet, _PATIENT)
    return [name for name in named(sheet, _SAMPLE) if name not in people]


def _identities(column: pd.Series) -> np.ndarray:
    # A spreadsheet drops leading zeros from some cells and not from others.
    return running_numbers([value_key(cell).lstrip("0") for cell in column.tolist()])


def _is_index(column: pd.Series, has_header: bool) -> bool:
    """A saved index: rows are often sorted by class, so it would give the label away."""
    unnamed = column.name == "column_1"
    if unnamed and has_header:
        return True
    if len(column) < 10 or not column.str.fullmatch(r"\d{1,15}").all():
        return False
    numbers = column.astype("int64").to_numpy()
    return column.is_unique and (unnamed or numbers.max() - numbers.min() == len(numbers) - 1)


def _restates(column: pd.Series, labels: np.ndarray) -> bool:
    """Whether the column is the label in other words, as 0 and 1 beside B and M."""
    return np.array_equal(running_numbers(class_names(column)), running_numbers(labels))
