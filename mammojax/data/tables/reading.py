"""A table of features as a data set."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mammojax.data.classes import UNLABELLED, check_positive, listed_classes, wanted_positives
from mammojax.data.dataset import DataOptions, Dataset, merge_groupings, running_numbers
from mammojax.data.identity.evidence import Looks
from mammojax.data.identity.hierarchy import fold_keys, hierarchy
from mammojax.data.identity.keys import find_keys
from mammojax.data.problems import Problems
from mammojax.data.spelling import cell_key, column_key
from mammojax.data.tables.boxes import box_columns
from mammojax.data.tables.column_roles import read_columns
from mammojax.data.tables.columns import Columns
from mammojax.data.tables.features import (
    MAX_CATEGORIES,
    Features,
    Schema,
    encode_features,
    match_features,
)
from mammojax.data.tables.giveaways import giveaways
from mammojax.data.tables.headings import sample_ids
from mammojax.data.tables.labels import read_labels
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import listing

_COLUMNS_COMPARED = 40
_CELLS_AT_ONCE = 2**16
# Text with more values than `MAX_CATEGORIES` is a category if so much of it has the commonest.
_COVERED = 0.8


def table_dataset(
    sheet: Sheet,
    options: DataOptions,
    schema: Schema | None = None,
    needs_labels: bool | None = True,
) -> Dataset:
    """With a saved model's `schema`, only its columns are read as features.

    Args:
        needs_labels: None if faults in them do not even matter.
    """
    sheet, problems = sheet.blanked(options.missing), Problems(sheet.name)
    labels = read_labels(
        sheet, options, Problems("") if needs_labels is None else problems, bool(needs_labels)
    )
    taken = {name: "box" for names in box_columns(sheet) for name in names}
    taken |= {sheet.find(name, "data.mask"): "mask" for name in options.mask}
    columns = read_columns(
        sheet, options, taken | ({labels.column: "label"} if labels.column else {})
    )
    identity = find_keys(columns.clues, labels.values, _looks(columns), columns.subsets)
    columns.settle(identity, problems)
    if identity.rivals:
        problems.add(f"{listing(identity.rivals)} could each be the patient.", group="COLUMN")

    if needs_labels and column_key(labels.column or "") in map(column_key, schema or ()):
        problems.add(
            f"the model has {labels.column!r} as a feature, so it cannot also be the label.",
            label="COLUMN",
        )
    notes = list(sheet.notes)
    features = read_features(columns, labels.values, options, schema, notes, problems)
    sites = columns.sites(problems)
    if problems.found and labels.positive is None and UNLABELLED not in labels.values:
        check_positive(sorted(set(labels.values)), options, problems)
    problems.raise_any()

    rows, copies = np.arange(len(labels.values)), copied_rows(features.values)
    grouped_by = [clue.name for clue in identity.keys] + ["identical rows"] * (copies is not None)
    if missing := int(np.isnan(features.values).sum()):
        notes.append(f"{missing} missing cell(s) are imputed from the training set.")
    ids = sample_ids(sheet)
    # Row numbers are nothing that another file could share.
    is_named = identity.keys or ids.tolist() != [str(row + 1) for row in rows]
    parts = {name: role for name, role in identity.roles.items() if name not in sheet.cells}
    return Dataset(
        name=sheet.name,
        inputs=features,
        ids=ids,
        labels=labels.values,
        groups=merge_groupings(identity.groups, rows if copies is None else copies),
        grouped_by=" and ".join(grouped_by) or "row",
        **hierarchy(identity, columns.clues, sheet.cells),
        sites=sites,
        measures=columns.measures(only_ages=True),
        cells=sheet.cells.reset_index(drop=True),
        fold_keys=fold_keys(identity, [cell_key(own) for own in ids]) if is_named else None,
        originals=rows,
        official_split=columns.subsets,
        positive=labels.positive,
        disease=labels.disease,
        duplicates=copies,
        roles={name: columns.roles.get(name, "not used") for name in sheet.cells} | parts,
        notes=tuple(notes),
    )


def read_features(
    columns: Columns,
    labels: np.ndarray,
    options: DataOptions,
    schema: Schema | None,
    notes: list[str],
    problems: Problems,
) -> Features:
    """The columns of a saved model's `schema`; without one, those that are fit to learn from."""
    if schema is not None:
        features = match_features(columns.sheet, schema, problems)
    elif schema := _schema(columns, labels, options, notes, problems):
        features = encode_features(columns.sheet.cells, schema, columns.numbers, problems)
    else:
        problems.add(" ".join(["no feature column is left beside the label and the ids.", *notes]))
        raise problems.error()
    keys = set(map(column_key, schema))
    columns.roles |= {name: "feature" for name in columns.sheet.cells if column_key(name) in keys}
    return replace(features, missing=options.missing)


def _looks(columns: Columns) -> Looks:
    """Rows as their ranks in the columns that may be features."""
    names = columns.rest[:: max(1, len(columns.rest) // _COLUMNS_COMPARED)]
    numbers, ranks = columns.numbers.values, {}

    def looks(rows: np.ndarray, left_out: str) -> np.ndarray:
        for name in (name for name in names if name not in ranks):
            values = numbers[name] if name in numbers else pd.Series(columns.codes(name)[0])
            ranks[name] = values.rank(pct=True).fillna(0.5).to_numpy()
        kept = [ranks[name][rows] for name in names if name != left_out]
        return np.array(kept).reshape(len(kept), len(rows)).T

    return looks


def _schema(
    columns: Columns,
    labels: np.ndarray,
    options: DataOptions,
    notes: list[str],
    problems: Problems,
) -> Schema:
    """The features: the columns that `data.features` lists, or else all that can be trusted."""
    listed = [columns.sheet.find(name, "data.features") for name in options.features]
    tasks = [running_numbers(labels)]
    classes = sorted(set(labels))
    if len(wanted := wanted_positives(options, classes)) > 1:
        tasks.append(running_numbers(np.isin(labels, listed_classes(wanted, classes))))
    schema: Schema = {}
    names = listed or columns.rest
    for name, reason in zip(names, _leaks(columns, names, tasks), strict=True):
        is_numeric = name in columns.numbers.values
        categories = None if is_numeric else _categories(*columns.codes(name))
        role = columns.roles.get(name)
        is_private = not is_numeric and role not in (None, "subgroup", "site or device")
        if categories == [] or is_private or role in ("label", "site", "fold"):
            columns.roles.setdefault(name, "free text")
            if listed:
                problems.add(
                    f"data.features lists {name!r}, which holds neither numbers nor categories "
                    f"(its role: {columns.roles[name]})."
                )
            continue
        if reason:
            fate = "is used, since data.features lists it" if listed else "is left out"
            notes.append(f"Column {name!r} leaks the label ({reason}), and {fate}.")
            if not listed:
                columns.roles[name] = "giveaway"
                continue
        schema[name] = categories
    return schema


def _leaks(columns: Columns, names: list[str], tasks: list[np.ndarray]) -> Iterator[str]:
    """How each column gives away the class of any task, or ""."""
    values = columns.numbers.values
    for some in itertools.batched(names, 1 + _CELLS_AT_ONCE // len(values)):  # noqa: B911 (Python 3.12)
        numbers = values.reindex(columns=some).to_numpy(float).T
        codes = np.nan_to_num(rankdata(numbers, "dense", axis=1, nan_policy="omit")).astype(int) - 1
        for place, name in enumerate(some):
            if name not in values:
                codes[place] = columns.codes(name)[0]
        for reasons in zip(*(giveaways(codes, numbers, task) for task in tasks), strict=True):
            yield next(filter(None, reasons), "")


def _categories(codes: np.ndarray, values: np.ndarray) -> list[str]:
    """None of a text that has too many. A long tail of rare values is left out."""
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    common = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    return sorted(values[common]) if counts[common].sum() >= _COVERED * counts.sum() else []


def copied_rows(values: np.ndarray) -> np.ndarray | None:
    """Groups of identical rows, unless there are none or chance explains them.

    Different patients often share a few coarse scores, and never thirty measurements.
    """
    same = running_numbers([row.tobytes() for row in values])
    _, firsts = np.unique(same, return_index=True)
    if len(firsts) == len(values):
        return None
    log_chance_pairs = 2 * np.log(len(firsts))
    for column in values[firsts].T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        log_chance_pairs += np.log(np.square(shares).sum())
    return same if log_chance_pairs < np.log(0.01) else None
