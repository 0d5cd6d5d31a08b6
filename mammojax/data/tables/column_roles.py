"""What each column is by itself: an id, a date, a split, numbers or words; and its clues."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mammojax.data.dataset import DataOptions
from mammojax.data.identity.clues import (
    DATE,
    MEASURE_WORDS,
    Clue,
    Prior,
    effective_count,
    looks_measured,
)
from mammojax.data.identity.parts import cell_clues
from mammojax.data.spelling import column_key, without_suffix
from mammojax.data.tables import headings
from mammojax.data.tables.columns import Columns
from mammojax.data.tables.features import MAX_CATEGORIES, NO_NUMBER
from mammojax.data.tables.headings import (
    is_named_id,
    is_site,
    own_columns,
    patient_columns,
    subset_of,
)
from mammojax.data.tables.numbers import Numbers, parse_numbers
from mammojax.data.tables.panels import FEWEST_VALUES, Panel, find_panel
from mammojax.data.tables.sheet import MISSING, Sheet, is_missing

_WRITTEN_DATE = re.compile(
    r"(\d\d?([-/.])\d\d?\2\d\d|\d\d?\.?[-/ ](de )?[^\W\d]{3,10}\.?[-/, ]+(de )?(\d\d){1,2}"
    r"|[^\W\d]{3,10}\.? \d\d?(st|nd|rd|th)?,? \d{4})([ T].*)?"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_LETTERED, _STEP = re.compile(r"\d ?[a-dA-D]"), re.compile(r"\d( ?[a-dA-D]|\.0)?")
_SAMPLED = 200


def read_columns(sheet: Sheet, options: DataOptions, taken: Mapping[str, str]) -> Columns:
    """Every column's clues to identity, and the roles that follow from a column alone.

    Args:
        taken: the roles of the columns that are the label, masks or boxes, and so are no clues.
    """
    taken = {**taken, **{name: role for role, name in own_columns(sheet, options).items()}}
    free = [name for name in sheet.cells if name not in taken]
    columns = Columns(
        sheet, _numbers(sheet.cells[free]), np.full(len(sheet.cells), "", object), dict(taken)
    )
    group = None if options.group is None else sheet.find(options.group, "data.group")
    values = columns.numbers.values.to_numpy()
    is_real = (values != np.round(values)) & ~np.isnan(values)
    measurements = set(columns.numbers.values.columns[is_real.any(axis=0)])
    label = [name for name, role in taken.items() if role == "label"]
    classes = pd.factorize(sheet.cells[label[0]])[0] if label else np.zeros(len(values), int)
    panel = find_panel(columns.numbers.values.loc[:, ~is_real.any(axis=0)], sheet.cells, classes)
    firsts = dict(zip(sheet.cells, sheet.cells.head(1).to_numpy(object).ravel(), strict=False))
    for name in free:
        if name == group:
            unit = "id" if set(patient_columns(sheet)) - {name} else "patient"
            _add_clues(columns, name, Prior.NAMED, unit, "id")
        elif name in panel.amounts and not headings.hints_at_identity(name):
            continue
        elif (
            name not in measurements
            or is_named_id(name)
            or headings.DATE_HEADING.search(column_key(name))
        ):
            _read_column(columns, name, panel)
        elif _THOUSANDS.fullmatch(firsts[name]) and _recurs(sheet.cells[name]):
            _add_clues(columns, name, Prior.UNLIKELY, "patient", None)  # Perhaps the id 4.711.
    if group in taken:
        _add_clues(columns, str(group), Prior.NAMED, "patient", None)
    for name in (sheet.find(own, "data.ignore") for own in options.ignore):
        columns.roles[name] = taken.get(name, "ignored")
    return columns


def _recurs(cells: pd.Series) -> bool:
    texts = set(cells.tolist())
    return len(texts) < 0.7 * len(cells) and all(map(_THOUSANDS.fullmatch, texts))


def _numbers(cells: pd.DataFrame) -> Numbers:
    """Of the columns in which most filled cells are numbers."""

    def mostly_numbers(cells: pd.DataFrame, least: float) -> tuple[Numbers, list[str]]:
        numbers = parse_numbers(cells)
        is_word = numbers.values.isna().to_numpy(bool)
        odd = pd.Series(cells.to_numpy(object)[is_word], dtype="str")
        words = np.zeros(cells.shape, bool)
        words[is_word] = ~odd.str.lower().isin(NO_NUMBER)
        enough = (~is_word).sum(axis=0) >= least * words.sum(axis=0)
        is_counted = (~is_word).any(axis=0) | (least < 1)
        return numbers, cells.columns[enough & is_counted].tolist()

    # A look at some rows spares parsing long columns of text.
    sampled = _SAMPLED if cells.shape[1] < _SAMPLED else _SAMPLED // 10
    _, likely = mostly_numbers(cells[:: max(1, len(cells) // sampled)], 0.2)
    numbers, names = mostly_numbers(cells[likely], 1)
    gaps = numbers.values[names].isna().any()
    graded = {name for name in gaps.index[gaps] if _holds_grades(cells[name].tolist())}
    return numbers._replace(values=numbers.values[[n for n in names if n not in graded]])


def _holds_grades(cells: list[str]) -> bool:
    """Steps of a scale, some with a letter, as in BI-RADS: 2, 3, 4a, 4b."""
    filled = (own for own in dict.fromkeys(cells) if own.lower() not in MISSING)
    values = list(itertools.islice(filled, MAX_CATEGORIES + 1))
    return any(map(_LETTERED.fullmatch, values)) and all(
        _STEP.fullmatch(own) or own.lower() in NO_NUMBER for own in values
    )


def _read_column(columns: Columns, name: str, panel: Panel) -> None:
    cells, key = columns.sheet.cells[name], column_key(name).replace(" ", "")
    is_numeric = name in columns.numbers.values
    if is_numeric:
        filled = cells.to_numpy(object)[~np.isnan(columns.numbers.of(name))]
    else:
        filled = np.array([own for own in cells.tolist() if own.lower() not in MISSING], object)
    sample = filled[:: max(1, len(filled) // _SAMPLED)].tolist()
    unit = (
        "study"
        if headings.STUDY.fullmatch(key)
        else "id"
        if headings.FILE.match(key)
        else "patient"
    )
    if not sample:
        columns.roles[name] = "empty"
    elif not is_numeric and all(map(subset_of, sample)) and all(map(subset_of, set(filled))):
        columns.roles[name] = "official split"
        columns.subsets = cells.map({own: subset_of(own) for own in cells.unique()}).to_numpy(
            object
        )
    elif headings.PATIENT.fullmatch(key):
        _add_clues(columns, name, Prior.NAMED, "patient", "id")
    elif _holds_dates(columns, name, sample):
        _add_clues(columns, name, Prior.MEASURE, "id", "date")
    elif headings.PERSONAL.fullmatch(key):
        _add_clues(columns, name, Prior.UNLIKELY, "patient", "personal")
    elif name == "column_1" and columns.sheet.has_header and _mostly(str.isdecimal, sample):
        columns.roles[name] = "counter"  # A saved index.
    elif is_named_id(name) or key == "group":
        is_few = effective_count(pd.factorize(filled)[0]) < min(20, len(filled) / 10)
        if is_site(name) and is_few:
            _add_clues(columns, name, Prior.UNLIKELY, "id", "site or device")
        elif is_numeric and _counts_rows(columns.numbers.values[name].dropna().to_numpy()):
            columns.roles[name] = "id"
        else:
            _add_clues(columns, name, Prior.LIKELY, unit, "id")
            if key == "group":  # Like a folder, a few groups may be all that there are.
                columns.clues = [
                    replace(c, place="folder") if c.name == name else c for c in columns.clues
                ]
    elif is_numeric:
        _read_whole_numbers(columns, name, sample, panel)
    else:
        count = effective_count(pd.factorize(filled)[0])
        is_code = _mostly(lambda own: re.search(r"\d", own) and own.count(" ") < 3, sample)
        if is_code and count >= max(10, len(filled) / 20):
            is_file = _mostly(lambda own: without_suffix(own) != own, sample)
            _add_clues(columns, name, Prior.LIKELY, "id" if is_file else unit, "id")
        elif count >= 9:
            _add_clues(columns, name, Prior.UNLIKELY, "patient", None)


def _holds_dates(columns: Columns, name: str, sample: list[str]) -> bool:
    if name in columns.numbers.values and headings.DATE_HEADING.search(column_key(name)):
        # A spreadsheet's count of days.
        return 3_000 < columns.numbers.values[name].median() < 60_000 or bool(DATE.match(sample[0]))
    return _mostly(
        lambda own: (
            DATE.fullmatch(own.replace("T", " ").partition(" ")[0]) or _WRITTEN_DATE.fullmatch(own)
        ),
        sample,
    )


def _read_whole_numbers(columns: Columns, name: str, sample: list[str], panel: Panel) -> None:
    numbers = columns.numbers.of(name)
    numbers = numbers[~np.isnan(numbers)]
    distinct, counts = np.unique(numbers, return_counts=True)
    if (
        len(distinct) < FEWEST_VALUES
        or (distinct % 1).any()
        or re.search(rf"\b({MEASURE_WORDS})\b", column_key(name))
    ):
        return
    if _counts_rows(numbers):
        columns.roles[name] = "counter"
        return
    filling = len(distinct) / (distinct[-1] - distinct[0] + 1)
    digits = np.floor(np.log10(np.abs(numbers).clip(1, 1e18))) + 1
    # Amounts differ in length, or are rounded. Codes do neither. But a large panel has amounts of
    # any length, so there a code must also recur more than they do.
    is_sparse = counts.mean() > 1.5 * panel.recurrence and filling < 0.05
    is_code = (
        np.mean(digits == np.median(digits)) >= 0.95
        and np.median(digits) >= (5 if is_sparse else 6)
        and (is_sparse or panel.size == 1)
        and np.mean(numbers % 10 == 0) < 0.5
    )
    is_padded = sum(own[:1] == "0" and own[1:2].isdigit() for own in sample) > len(sample) / 20
    is_in_blocks = counts.mean() > 1.2 and np.count_nonzero(np.diff(numbers)) < 1.05 * len(distinct)
    is_even = counts.var() < 0.3 * counts.mean()
    is_serial = filling > 0.9 and (is_even or is_in_blocks or distinct[0] >= 1000)
    is_unnamed_id = name == "column_1" and counts.max() == 1
    if looks_measured(distinct):
        _add_clues(columns, name, Prior.MEASURE, "patient", None, panel.size)
    elif is_code or is_padded or is_unnamed_id or (is_serial and counts.mean() < len(distinct)):
        _add_clues(columns, name, Prior.LIKELY, "patient", "id")
    elif counts.max() > 1 and effective_count(numbers) >= 9:
        _add_clues(columns, name, Prior.UNLIKELY, "patient", None, panel.size)


def _counts_rows(numbers: np.ndarray) -> bool:
    """Whether nearly every row has the number after that of the row above."""
    steps = np.diff(numbers)
    return bool(len(numbers) >= 10 and np.mean(steps == 1) >= 0.9 and np.sum(steps < 0) <= 3)


def _add_clues(
    columns: Columns, name: str, prior: Prior, unit: str, role: str | None, picked_from: int = 1
) -> None:
    cells = columns.sheet.cells[name]
    texts = cells.to_numpy(object, copy=True)
    texts[is_missing(cells).to_numpy()] = None
    columns.clues.append(replace(Clue.of(name, texts, prior, unit), picked_from=picked_from))
    if role:
        columns.roles[name] = role
    if prior >= Prior.LIKELY and name not in columns.numbers.values:
        for part in cell_clues(name, [text or "" for text in texts]):
            columns.clues.append(replace(part, unit="study") if unit == "study" else part)


def _mostly(holds: Callable[[str], object], texts: list[str]) -> bool:
    return sum(count for text, count in Counter(texts).items() if holds(text)) >= 0.9 * len(texts)
