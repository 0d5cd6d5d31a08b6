"""A column of human readings as a ranking: BI-RADS, any other numbers, or the names of classes."""

import re

import numpy as np
import pandas as pd

from mammojax.data.spelling import value_key
from mammojax.data.tables.features import NO_NUMBER
from mammojax.data.tables.numbers import parse_numbers
from mammojax.errors import InputError, listing
from mammojax.evaluation.outside import Entry

# More distinct numbers than this are a scale, such as a percentage, and get no table of cuts.
_MOST_CATEGORIES = 12
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi")
_GRADE = re.compile(
    r"(?:bi-?rads|br|acr)?[-: ]*(?:category|cat)?[-:. ]*([0-6]|iv|vi?|i{1,3})-?([abc]?)"
)
_ANSWERS = {"yes": 1, "true": 1, "positive": 1, "no": 0, "false": 0, "negative": 0}
BIOPSY_FROM = 4


def read_readings(
    name: str, source: str, cells: pd.Series, classes: list[str], positive: str
) -> Entry:
    """`cells` holds text by sample id. A higher reading is more suspicious; an empty one is none.

    BI-RADS 0 ranks lowest, as its number does.
    """
    cells = cells[~cells.str.strip().str.lower().isin(NO_NUMBER)]
    if cells.empty:
        raise InputError(f"{source} holds no reading for these samples.")
    texts = cells.unique()
    words = _ANSWERS | {
        value_key(own): int(own == positive) for own in classes if not own.isdigit()
    }
    grades = [_grade(text) for text in texts]
    is_birads = None not in grades and len(set(grades)) > 2
    if None not in grades:
        values = np.array(grades, float)
    elif all(value_key(text) in words for text in texts):
        values = np.array([words[value_key(text)] for text in texts], float)
    else:
        values = parse_numbers(pd.DataFrame({name: texts})).values[name].to_numpy()
    if not np.isfinite(values).all():
        odd = texts[~np.isfinite(values)]
        odd = [text for text in odd if _grade(text) is None] or odd
        raise InputError(
            f"{source}: cannot rank {listing(map(repr, odd), 5)}, as for sample "
            f"{cells.index[cells == odd[0]][0]}. Readings are numbers, BI-RADS categories such as "
            f"4a, or the classes {listing(classes)}."
        )
    scores = cells.map(dict(zip(texts, values, strict=True))).to_numpy(float)
    rows = pd.DataFrame({"id": cells.index, "repeat": 0, "score": scores})
    distinct = np.unique(values)
    if len(distinct) > _MOST_CATEGORIES:
        return Entry(name, source, rows)
    categories = {_category(value, None not in grades): float(value) for value in distinct}
    cut = BIOPSY_FROM if is_birads else distinct[1] if len(distinct) == 2 else np.inf
    positive_from = next((own for own, value in categories.items() if value >= cut), None)
    if positive_from:
        rows["is_called"] = scores >= cut
    return Entry(name, source, rows, categories, positive_from, is_birads)


def _grade(text: str) -> float | None:
    """A BI-RADS category as a number, with 4a, 4b and 4c as 4.1, 4.2 and 4.3.

    >>> [_grade(text) for text in ("3.0", "BI-RADS 4B", "IVa", "7")]
    [3.0, 4.2, 4.1, None]
    """
    if not (match := _GRADE.fullmatch(value_key(text))) or text.lstrip().startswith(("-", ".")):
        return None
    number = _ROMAN.index(match[1]) + 1 if match[1] in _ROMAN else int(match[1])
    return round(number + ["", *"abc"].index(match[2]) / 10, 1)


def _category(value: float, is_grade: bool) -> str:
    return f"{int(value)}{['', *'abc'][round(value % 1 * 10)]}" if is_grade else f"{value:.12g}"
