"""The text columns of a sheet as a matrix of numbers."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammojax.data.sheet import Sheet, is_missing
from mammojax.data.spelling import column_key, value_key
from mammojax.errors import InputError, listing

MAX_CATEGORIES = 20

# For each column in order: None if it holds numbers, else its categories.
Schema = dict[str, list[str] | None]

# Numbers written with {0} for decimals and, optionally, {1} between thousands.
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{1}\d{{3}})+|\d+)(?:{0}\d*)?|{0}\d+)(?:[eE][+-]?\d+)?"
_WITH_POINT = _NUMBER.format(r"\.", ",")
_WITH_COMMA = _NUMBER.format(",", r"\.")


@dataclass(frozen=True)
class Features:
    """A (samples, features) matrix with NaN for missing cells; categories are one-hot."""

    values: np.ndarray
    schema: Schema

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.schema).encode() + self.values.tobytes()).hexdigest()


def feature_names(schema: Schema) -> list[str]:
    """A name for each column of the matrix."""
    return [
        own
        for name, categories in schema.items()
        for own in ([name] if categories is None else [f"{name}={value}" for value in categories])
    ]


def learn_features(sheet: Sheet, names: list[str]) -> Features:
    """Read columns as numbers or, where they hold a few words, as categories."""
    numbers = _numbers(sheet, names)
    schema: Schema = {}
    for name in names:
        words = sheet.cells[name][numbers[name].isna()]
        words = words[~is_missing(words)]
        if len(words) <= numbers[name].count():
            schema[name] = None
            continue
        column = sheet.cells[name]
        schema[name] = categories = sorted(
            {value_key(v) for v in column[~is_missing(column)].unique()}
        )
        if len(categories) > MAX_CATEGORIES:
            raise InputError(
                f"{sheet.name}: column {name!r} holds text, such as {words.iloc[0]!r} on line "
                f"{words.index[0]}, with too many values to be categories. Leave it out with "
                f"--config.data.ignore='{name}' or, if it identifies patients, set data.group."
            )
    return _encode(sheet, schema, {name: name for name in names}, numbers)


def match_features(sheet: Sheet, schema: Schema) -> Features:
    """Read the columns that a model was trained on, found by name in any order."""
    by_key = {column_key(name): name for name in sheet.cells}
    if absent := [name for name in schema if column_key(name) not in by_key]:
        raise InputError(f"{sheet.name}: the model needs the missing column(s) {listing(absent)}.")
    found = {name: by_key[column_key(name)] for name in schema}
    numbers = _numbers(sheet, [found[name] for name in schema if schema[name] is None])
    return _encode(sheet, schema, found, numbers)


def _encode(
    sheet: Sheet, schema: Schema, found: dict[str, str], numbers: dict[str, pd.Series]
) -> Features:
    parts = []
    for name, categories in schema.items():
        cells = sheet.cells[found[name]]
        if categories is None:
            part = numbers[found[name]].to_numpy(float)[:, None]
            understood, expected = np.abs(part[:, 0]) < 1e150, "a number"
        else:
            keys = cells.map({cell: value_key(cell) for cell in cells.unique()})
            part = keys.to_numpy(object)[:, None] == np.array(categories, object)
            understood, expected = np.ones(len(part), bool), ""
        strays = cells[~understood]
        for line, cell in strays[~is_missing(strays)].items():
            raise InputError(
                f"{sheet.name}: line {line}, column {found[name]!r}: {cell!r} is not {expected}. "
                "Correct it, or leave the cell empty if the value is unknown."
            )
        parts.append(part)
    return Features(np.hstack(parts, dtype=float), schema)


def _numbers(sheet: Sheet, names: list[str]) -> dict[str, pd.Series]:
    """Columns as floats, NaN where a cell is no number.

    "1,234" can be read two ways. Cells that can be read only one way decide: those of the same
    column, or else those of the whole table.
    """
    texts, marks = {}, {}
    for name in names:
        text = sheet.cells[name].str.normalize("NFKC").str.replace("\u2212", "-")
        text = texts[name] = text.str.replace("[ '\u2019]|%$", "", regex=True)
        point, comma = text.str.fullmatch(_WITH_POINT), text.str.fullmatch(_WITH_COMMA)
        marks[name] = {
            mark for mark, only in ((".", point > comma), (",", comma > point)) if only.any()
        }
    table_marks = set().union(*marks.values())

    numbers = {}
    for name, text in texts.items():
        candidates = marks[name] or table_marks
        doubtful = text[text.str.contains(",", regex=False) & text.str.fullmatch(_WITH_POINT)]
        if len(marks[name]) == 2 or (len(candidates) != 1 and len(doubtful)):
            line = text.index[text.str.contains(",", regex=False)][0]
            raise InputError(
                f"{sheet.name}: line {line}, column {name!r}: cannot tell whether the comma in "
                f"{sheet.cells[name][line]!r} marks decimals or thousands. Save the table with one "
                "decimal mark and no thousands separator."
            )
        pattern, thousands = (_WITH_COMMA, ".") if candidates == {","} else (_WITH_POINT, ",")
        plain = text[text.str.fullmatch(pattern)].str.replace(thousands, "").str.replace(",", ".")
        numbers[name] = plain.astype(float).reindex(text.index)
    return numbers
