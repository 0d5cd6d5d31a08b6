"""Text cells as numbers, whichever marks they use for decimals and thousands."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

# Numbers written with {0} for decimals and, optionally, {1} between thousands.
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{1}\d{{3}})+|\d+)(?:{0}\d*)?|{0}\d+)(?:[eE][+-]?\d+)?"
_WITH_POINT = _NUMBER.format(r"\.", ",")
_WITH_COMMA = _NUMBER.format(",", r"\.")
_FITS_COMMA = re.compile(_WITH_COMMA).fullmatch
_OTHER_SIGN = re.compile(r"[^0-9.eE+-]")
# Any other word is no number either, but takes the slower way.
_USUAL_GAPS = dict.fromkeys(["", "?", "NA", "N/A", "NaN", "null", "NULL"], "nan")


class Numbers(NamedTuple):
    values: pd.DataFrame
    """NaN where a cell is no number."""
    doubtful: dict[str, int]
    """For each column whose commas can be read two ways, the line of the first."""

    def of(self, name: str) -> np.ndarray:
        """A column's values, without the cost of a Series."""
        return self.values.to_numpy()[:, self.values.columns.get_loc(name)]


def parse_numbers(cells: pd.DataFrame) -> Numbers:
    """`1,234` can be read two ways. Cells that can be read only one way decide.

    They are those of the same column, or else those of the whole table.
    """
    grid = cells.to_numpy(object)
    values, is_plain, has_points = np.empty(grid.shape[::-1]), np.zeros(grid.shape[1], bool), False
    for place, column in enumerate(grid.T):
        if plain := _plain(column.tolist()):
            values[place], is_plain[place], has_points = plain[0], True, has_points or plain[1]
    doubtful = {}
    if not is_plain.all():
        values.T[:, ~is_plain], lines = _with_marks(grid[:, ~is_plain], has_points)
        names = cells.columns[~is_plain]
        doubtful = {names[place]: cells.index[row] for place, row in lines.items()}
    return Numbers(pd.DataFrame(values.T, cells.index, cells.columns), doubtful)


def _plain(cells: list[str]) -> tuple[np.ndarray, bool] | None:
    """A column that has one reading, in Python's own spelling; and whether it has decimals."""
    with suppress(TypeError, ValueError):
        if _OTHER_SIGN.search(text := "".join(cells)) or "" in cells:
            text = "".join(cells := [*map(_USUAL_GAPS.get, cells, cells)]).replace("nan", "")
            if _OTHER_SIGN.search(text):
                return None
        has_points = "." in text
        if not has_points or any("." in own and not _FITS_COMMA(own) for own in cells):
            return np.array(cells, float), has_points
    return None


def _with_marks(cells: np.ndarray, has_points: bool) -> tuple[np.ndarray, dict[int, int]]:
    """The numbers, and the row of each column's first doubtful comma.

    Args:
        has_points: whether the table's other columns mark decimals with a point.
    """
    text_of, distinct = pd.factorize(cells.ravel())
    text_of, text = text_of.reshape(cells.shape), pd.Series(distinct, dtype="str")
    unusual = ~text.str.fullmatch(r"[ -~]*")
    text[unusual] = text[unusual].str.normalize("NFKC").str.replace("\u2212", "-")
    text = text.str.replace("[ '\u2019]|%$", "", regex=True)
    point, comma = (text.str.fullmatch(own).to_numpy(bool) for own in (_WITH_POINT, _WITH_COMMA))
    has_comma = text.str.contains(",", regex=False).to_numpy(bool)

    own_marks = np.array([(point > comma)[text_of].any(0), (comma > point)[text_of].any(0)])
    table_marks = np.array([[has_points or own_marks[0].any()], [own_marks[1].any()]])
    marks = np.where(own_marks.any(axis=0), own_marks, table_marks)
    is_open = (marks[0] == marks[1]) & (has_comma & point)[text_of].any(axis=0)
    doubtful = {
        int(place): int(has_comma[text_of[:, place]].argmax())
        for place in np.flatnonzero(own_marks.all(axis=0) | is_open)
    }

    values, by_comma = np.full(cells.shape, np.nan), marks[1] > marks[0]
    for columns, fits, thousands in ((~by_comma, point, ","), (by_comma, comma, ".")):
        if columns.any():
            plain = text[fits].str.replace(thousands, "").str.replace(",", ".").astype(float)
            values[:, columns] = plain.reindex(text.index).to_numpy()[text_of[:, columns]]
    return values, doubtful
