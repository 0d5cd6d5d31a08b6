"""The text columns of a sheet as a matrix of numbers."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mammojax.data.inputs import Inputs
from mammojax.data.problems import Problems
from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables.numbers import Numbers, parse_numbers
from mammojax.data.tables.sheet import MISSING, Sheet
from mammojax.errors import InputError, listing

MAX_CATEGORIES = 20

# For each column in order: None if it holds numbers, else its categories.
Schema = dict[str, list[str] | None]

# Among numbers these are gaps too. Among words, they are a category like any other.
NO_NUMBER = MISSING | {
    *("none", "unknown", "unk", "missing", "nd", "n.d.", "n/d", "nk", "k.a.", "no data"),
    *(f"not {word}" for word in ("done", "measured", "assessed", "tested", "given")),
}


@dataclass(frozen=True)
class Features(Inputs):
    """A (samples, features) matrix with NaN for missing cells; categories are one-hot.

    Attributes:
        missing: the user's own words for an empty cell.
    """

    values: np.ndarray
    schema: Schema
    missing: tuple[str, ...] = ()

    has_images = False
    infos = ()

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def as_table(self, source: object = "", user: str = "") -> Self:
        return self

    def profile(self, rows: np.ndarray, image_size: int | None) -> np.ndarray:
        return self.values[rows].astype(float)

    def gaps(self) -> pd.DataFrame:
        kinds = list(self.schema.values())
        starts = np.cumsum([0, *(1 if own is None else len(own) for own in kinds)])
        gaps = np.isnan(self.values)[:, starts[:-1]]
        for place in (place for place, own in enumerate(kinds) if own is not None):
            gaps[:, place] = ~(self.values[:, starts[place] : starts[place + 1]] > 0).any(axis=1)
        return pd.DataFrame(gaps, columns=list(self.schema))

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.schema).encode() + self.values.tobytes()).hexdigest()


def feature_names(schema: Schema) -> list[str]:
    """A name for each column of the matrix."""
    return [
        own
        for name, categories in schema.items()
        for own in ([name] if categories is None else [f"{name}={value}" for value in categories])
    ]


def match_features(sheet: Sheet, schema: Schema, problems: Problems | None = None) -> Features:
    """Read the columns that a model was trained on, found by name in any order."""
    by_key = {column_key(name): name for name in sheet.cells}
    if absent := [name for name in schema if column_key(name) not in by_key]:
        raise InputError(f"{sheet.name}: the model needs the missing column(s) {listing(absent)}.")
    cells = sheet.cells[[by_key[column_key(name)] for name in schema]].set_axis([*schema], axis=1)
    numbers = parse_numbers(cells[[name for name in schema if schema[name] is None]])
    found = problems or Problems(sheet.name)
    features = encode_features(cells, schema, numbers, found, is_keyed=problems is not None)
    if problems is None:
        found.raise_any()
    return features


def encode_features(
    cells: pd.DataFrame, schema: Schema, numbers: Numbers, problems: Problems, is_keyed: bool = True
) -> Features:
    """A category that `schema` lacks sets none of its columns, like an empty cell.

    Args:
        is_keyed: whether the command takes `data` keys, which a problem can then name.
    """
    parts = []
    for name, categories in schema.items():
        if categories is not None:
            codes, texts = pd.factorize(cells[name])
            keys = np.array([value_key(text) for text in texts], object)
            parts.append((keys[:, None] == np.array(categories, object))[codes])
            continue
        parts.append(numbers.of(name)[:, None])
        if name in numbers.doubtful:
            problems.add(
                f"line {numbers.doubtful[name]}, column {name!r}: cannot tell whether a comma "
                "marks decimals or thousands. Save the table with one decimal mark and no "
                "thousands separator."
            )
        elif (is_odd := ~(np.abs(parts[-1][:, 0]) < 1e150)).any():
            strays = cells[name][is_odd]
            if len(strays := strays[~strays.str.lower().isin(NO_NUMBER)]):
                words = strays.unique().tolist()
                are_gaps = is_keyed and not any(map(str.isdigit, "".join(words)))
                problems.add(
                    f"line {listing(strays.index, 3)}, column {name!r}: "
                    f"{listing(map(repr, words), 3)} is not a number. Correct it, or leave the "
                    "cell empty if the value is unknown.",
                    **{"missing": words[:20]} if are_gaps else {},
                )
    return Features(np.hstack(parts, dtype=float), schema)
