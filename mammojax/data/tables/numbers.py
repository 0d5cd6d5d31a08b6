"""Text cells as numbers, whichever marks they use for decimals and thousands."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Numbers written with {0} for decimals and, optionally, {1} between thousands.
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{1}\d{{3}})+|\d+)(?:{0}\d*)?|{0}\d+)(?:[eE][+-]?\d+)?"
_WITH_POINT = _NUMBER.format(r"\.", ",")
_WITH_COMMA = _NUMBER.format(",", r"\.")


class Numbers(NamedTuple):
    values: pd.DataFrame
    """NaN where a cell is no number."""
    doubtful: dict[str, int]
    """For each column whose commas can be read two ways, the line of the first."""


def parse_numbers(cells: pd.DataFrame) -> Numbers:
    """`1,234` can be read two ways. Cells that can be read only one way decide.

    They are those of the same column, or else those of the whole table.
    """
    text_of, distinct = pd.factorize(cells.to_numpy(object).ravel())
    text_of, text = text_of.reshape(cells.shape), pd.Series(distinct, dtype="str")
    unusual = ~text.str.fullmatch(r"[ -~]*")
    text[unusual] = text[unusual].str.normalize("NFKC").str.replace("\u2212", "-")
    text = text.str.replace("[ '\u2019]|%$", "", regex=True)
    point, comma = (text.str.fullmatch(own).to_numpy(bool) for own in (_WITH_POINT, _WITH_COMMA))
    has_comma = text.str.contains(",", regex=False).to_numpy(bool)

    own_marks = np.array([(point > comma)[text_of].any(0), (comma > point)[text_of].any(0)])
    marks = np.where(own_marks.any(axis=0), own_marks, own_marks.any(axis=1, keepdims=True))
    is_open = (marks[0] == marks[1]) & (has_comma & point)[text_of].any(axis=0)
    doubtful = {
        cells.columns[place]: cells.index[has_comma[text_of[:, place]]][0]
        for place in np.flatnonzero(own_marks.all(axis=0) | is_open)
    }

    values, by_comma = np.full(cells.shape, np.nan), marks[1] > marks[0]
    for columns, fits, thousands in ((~by_comma, point, ","), (by_comma, comma, ".")):
        if columns.any():
            plain = text[fits].str.replace(thousands, "").str.replace(",", ".").astype(float)
            values[:, columns] = plain.reindex(text.index).to_numpy()[text_of[:, columns]]
    return Numbers(pd.DataFrame(values, cells.index, cells.columns), doubtful)
