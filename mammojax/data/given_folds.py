"""The user's own folds: a column of the data's table, or a file such as `audit` writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.spelling import identity_key
from mammojax.data.tables.sheet import MISSING, read_sheet
from mammojax.errors import InputError, listing


def with_folds(dataset: Dataset, options: DataOptions) -> Dataset:
    """Folds that split a patient or an exam are refused. A copy follows its original."""
    if options.fold is None:
        return dataset
    path, rows = Path(options.fold).expanduser(), np.flatnonzero(dataset.is_original)
    if path.is_file():
        sheet = read_sheet(path)
        ids, given = (sheet.cells[sheet.find(name, "a needed column")] for name in ("id", "fold"))
        # A quote at the start only keeps a spreadsheet from running the cell.
        by_id = dict(zip(ids.str.removeprefix("'"), given, strict=True))
        numbers = [str(row + 1) for row in range(len(dataset))]
        # An audit that hides names numbers the samples in their order.
        is_numbered = list(by_id) == numbers and by_id.keys().isdisjoint(dataset.ids)
        wanted = numbers if is_numbered else dataset.ids
        texts = np.array([by_id.get(own, "") for own in wanted], object)
    else:
        texts = dataset.column(options.fold, "data.fold")
    if lacking := [dataset.ids[row] for row in rows if texts[row].lower() in MISSING]:
        raise InputError(f"{dataset.name}: data.fold gives no fold for {listing(lacking, 5)}.")
    keys = [identity_key(text) for text in texts[dataset.originals]]
    names = sorted(set(keys), key=lambda key: (len(key), key))
    folds = pd.Index(names).get_indexer(keys)
    if len(names) < 2:
        raise InputError(f"{dataset.name}: data.fold puts every sample in one fold.")
    for unit, units in (("patient", dataset.patients), ("exam", dataset.exams)):
        if units is None:
            continue
        spread = pd.Series(folds).groupby(units).nunique()
        if len(split := spread.index[spread > 1]):
            raise InputError(
                f"{dataset.name}: data.fold splits {len(split)} {unit}(s) between folds, such as "
                f"the one of {listing(dataset.ids[units == split[0]], 4)}. That would leak. "
                "`audit` writes folds that do not."
            )
    return replace(dataset, given_folds=folds)
