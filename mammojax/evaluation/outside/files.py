"""A table of another program's predictions, matched to a run's samples."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from mammojax.data.spelling import column_key, identity_key, value_key
from mammojax.data.tables.numbers import parse_numbers
from mammojax.data.tables.sheet import Sheet, is_missing, read_sheet
from mammojax.errors import InputError, listing
from mammojax.evaluation.outside import Entry
from mammojax.evaluation.outside.readings import read_readings
from mammojax.evaluation.predictions import without_formula_guards

_LABEL = re.compile(r"(true |y )?(label|class|target|truth|true)|y|gt|ground truth|diagnosis")
_OF_A_CLASS = re.compile(
    r"(?:p|probs?|proba|probability|pred|score)(?: of)?[ (]+(.+?)\)?|(.+) prob\w*"
)
_ANSWER = re.compile(
    r"\b(p|prob\w*|score|pred\w*|output|logits?|risk|bi ?rads|reading|assessment)\b"
)
# Row numbers, as data frames write them, could match ids one row off.
_BOOKKEEPING = re.compile(r"column \d+|unnamed.*|index|group|patient( id)?|repeat|fold|split|model")
# Probabilities may have been rounded to two digits.
_ROUNDING = 0.02


def read_predictions(
    path: Path, labels: pd.Series, classes: list[str], positive: str
) -> list[Entry]:
    """An entry for the file, or for each value of its `model` column.

    Args:
        labels: the run's, by sample id. Rows of other samples keep the file's own ids.
    """
    sheet = read_sheet(path)
    sheet = replace(sheet, cells=without_formula_guards(sheet.cells))
    cells, named = sheet.cells, {column_key(name): name for name in sheet.cells}
    free = [name for key, name in named.items() if not _BOOKKEEPING.fullmatch(key)]
    id_column, ids = _match_ids(sheet, [named["id"]] if "id" in named else free, labels.index)
    label_column = next((name for name in free if _LABEL.fullmatch(column_key(name))), None)
    free = [name for name in free if name not in (id_column, label_column)]
    by_class = _class_columns(free, classes)
    if label_column:
        _check_labels(sheet, cells[label_column].set_axis(ids), labels, positive, bool(by_class))

    keys = pd.DataFrame({"id": ids, "repeat": 0}, cells.index)
    if "repeat" in named:
        keys["repeat"] = pd.factorize(cells[named["repeat"]])[0]
    models = cells.get(named.get("model"), pd.Series(path.stem, cells.index))
    entries, source = [], f"the file {path.name}"
    for model, own in keys.groupby(models, sort=False):
        name, part = (
            model if models.nunique() > 1 else path.stem,
            replace(sheet, cells=cells.loc[own.index]),
        )
        if len(again := own[own.duplicated()]):
            raise InputError(
                f"{path}: line {listing(again.index, 3)} repeats the sample "
                f"{listing(again['id'], 3)}. Give each sample one row."
            )
        # Our own files leave a reader's probabilities empty.
        columns = {
            key: column for key, column in by_class.items() if part.cells[column].ne("").any()
        }
        if not columns:
            column = _answer_column(
                part, [own for own in free if own not in by_class.values()], positive
            )
            if not _are_probabilities(part.cells[[column]]):
                readings = part.cells[column].set_axis(own["id"])[own["repeat"].to_numpy() == 0]
                entry = read_readings(
                    name, f"{path}, column {column!r}", readings, classes, positive
                )
                entries.append(replace(entry, source=source))
                continue
            columns = {positive: column}
        probabilities = _probabilities(part, columns, classes, positive)
        entries.append(Entry(name, source, own.join(probabilities, how="inner")))
    return entries


def _tail(parts: int) -> Callable[[str], str]:
    return lambda text: "/".join(text.replace("\\", "/").split("/")[-parts:])


def _stem(text: str) -> str:
    name = PurePosixPath(_tail(1)(text))
    return identity_key(name.stem if name.suffix[1:2].isalpha() else name.name)


def _match_ids(sheet: Sheet, candidates: list[str], known: pd.Index) -> tuple[str, pd.Series]:
    """The column that names most samples, as it is or by the end of a path; and their ids."""
    best: tuple[int, str, pd.Series] | None = None
    for spell in (str, *map(_tail, (4, 3, 2, 1)), _stem):
        id_of = pd.Series(known, known.map(spell))
        if not id_of.index.is_unique:
            continue
        for name in candidates:
            cells = sheet.cells[name]
            ids = cells.map(spell).map(id_of)
            if (count := ids.nunique()) > (best[0] if best else 0):
                best = count, name, ids.fillna(cells)
        if best and best[0] in (len(known), sheet.cells[best[1]].nunique()):
            break
    if best is None:
        raise InputError(
            f"{sheet.name}: no column holds the run's sample ids, such as {listing(known[:3])}. "
            "Add a column named id, with those of the run's predictions.csv."
        )
    return best[1:]


def _class_columns(names: list[str], classes: list[str]) -> dict[str, str]:
    """The column of each class's probability, as `p_malignant`, `P(malignant)` or `malignant`."""
    class_of, columns = {column_key(own): own for own in classes}, {}
    for name in names:
        key = column_key(name)
        if match := _OF_A_CLASS.fullmatch(key):
            key = match[1] or match[2]
        if key in class_of and (match or class_of[key] not in columns):
            columns[class_of[key]] = name
    return columns


def _answer_column(sheet: Sheet, names: list[str], positive: str) -> str:
    named = [name for name in names if _ANSWER.search(column_key(name))] or names
    numbers = parse_numbers(sheet.cells[named]).values if named else pd.DataFrame()
    numeric = [name for name in named if numbers[name].notna().any()]
    found = [name for name in numeric if (numbers[name] % 1 > 0).any()] or numeric or named
    if len(found) != 1:
        raise InputError(
            f"{sheet.name}: cannot tell which column holds the predictions, of "
            f"{listing(sheet.cells, 20)}. Name it p_{positive} or, if it is no probability, score."
        )
    return found[0]


def _are_probabilities(cells: pd.DataFrame) -> bool:
    values = parse_numbers(cells).values.iloc[:, 0].dropna()
    return bool(values.between(0, 1).all() and not values.isin([0, 1]).all())


def _probabilities(
    sheet: Sheet, columns: dict[str, str], classes: list[str], positive: str
) -> pd.DataFrame:
    """`p_<class>` for the rows that have any: of every class, or else of `positive` alone."""
    cells = sheet.cells[list(columns.values())]
    cells = cells[~cells.apply(is_missing).all(axis=1)]
    values = parse_numbers(cells).values.set_axis([f"p_{name}" for name in columns], axis=1)
    if cells.iloc[:, 0].str.endswith("%").all():
        values /= 100
    is_whole, totals = len(columns) == len(classes), values.sum(axis=1)
    is_odd = ~((values >= 0) & (values <= 1)).all(axis=1) | (
        is_whole & (abs(totals - 1) > _ROUNDING)
    )
    if is_odd.any():
        raise InputError(
            f"{sheet.name}: line {listing(cells.index[is_odd], 3)}, {listing(cells)}: "
            f"{listing(map(repr, cells[is_odd].iloc[0]))} cannot be the classes' probabilities. "
            "Give numbers from 0 to 1 that add up to 1, or one column named score."
        )
    if is_whole:
        # Dividing by a sum that is 1 but for its last digit would break ties.
        return values.div(totals.round(9), axis=0)
    if positive in columns:
        return values[[f"p_{positive}"]]
    if len(columns) == len(classes) - 1:
        return (1 - totals).to_frame(f"p_{positive}")
    raise InputError(f"{sheet.name}: it has no column p_{positive}.")


def _check_labels(
    sheet: Sheet, given: pd.Series, labels: pd.Series, positive: str, names_classes: bool
) -> None:
    """Codes stand for the class that most of their samples have.

    Beside a score that names no class, 1 must be the positive one: else the score is reversed.
    """
    given = given[given.index.isin(labels.index) & ~is_missing(given)]
    keys, own = given.map(value_key).to_numpy(), labels[given.index].to_numpy()
    if set(keys) & (names := set(map(value_key, set(labels)))):
        # The run may have merged several classes into its negative one.
        is_merged = ~np.isin(keys, [*names]) & (own != positive) & (len(names) == 2)
        differs = (keys != np.array([*map(value_key, own)])) & ~is_merged
    elif set(keys) <= {"0", "1", "false", "true"} and not (names_classes and labels.nunique() == 2):
        differs = np.isin(keys, ["1", "true"]) != (own == positive)
    else:
        differs = (
            pd.Series(own).groupby(keys).transform(lambda some: some.mode()[0]).to_numpy() != own
        )
    require_same_labels(sheet.name, given[differs], labels)


def require_same_labels(source: object, differing: pd.Series, labels: pd.Series) -> None:
    """Both are by sample id."""
    if len(differing := differing[~differing.index.duplicated()]):
        cases = (f"{key} ({label} here, {labels[key]} there)" for key, label in differing.items())
        raise InputError(
            f"{source}: {len(differing)} label(s) differ from the first run's: {listing(cases)}. "
            "Are these the same samples, under the same ids and with the same positive class?"
        )
