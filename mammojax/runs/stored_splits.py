"""A workdir keeps the folds that it began with, however today's code would assign them."""

import logging
from dataclasses import replace

import numpy as np

from mammojax.data import Dataset
from mammojax.runs.experiment import Arm
from mammojax.runs.workdir import Workdir
from mammojax.selection.splits import Split, assign_folds

_log = logging.getLogger(__name__)


def with_stored_splits(arms: list[Arm], dataset: Dataset, folder: Workdir, seed: int) -> list[Arm]:
    """Arms that share their splits take them from the finished folds of any of them."""
    restarting = {name for name in folder.record()["earlier"] if not folder.has_model(name)}
    splits: dict[int, list[Split]] = {}
    for arm in arms:
        if id(arm.splits) in splits or arm.units is None:
            continue
        names = [own.name for own in arms if own.splits is arm.splits]
        names = [name for name in names if name not in restarting]
        kept = splits[id(arm.splits)] = []
        for repeat in dict.fromkeys(split.repeat for split in arm.splits):
            planned = [split for split in arm.splits if split.repeat == repeat]
            tests = {split.fold: folder.tested_rows(names, split) for split in planned}
            stored = {fold: rows for fold, rows in tests.items() if rows is not None}
            if all(np.array_equal(stored.get(s.fold, s.test), s.test) for s in planned):
                kept += planned
            else:
                _log.info("%s keeps the folds that it began with.", folder.path)
                kept += _completed(planned, stored, dataset, arm.units, seed)
    return [replace(arm, splits=splits.get(id(arm.splits), arm.splits)) for arm in arms]


def _completed(
    planned: list[Split],
    tests: dict[int, np.ndarray],
    dataset: Dataset,
    units: np.ndarray,
    seed: int,
) -> list[Split]:
    """The splits with these test sets. Samples that none has tested fill the missing folds."""
    if missing := [split.fold for split in planned if split.fold not in tests]:
        rest = np.setdiff1d(np.flatnonzero(dataset.is_original), np.hstack([*tests.values()]))
        fold_of = assign_folds(dataset.labels[rest], units[rest], len(missing), seed)
        tests = tests | {fold: rest[fold_of == place] for place, fold in enumerate(missing)}
    return [
        split._replace(train=np.flatnonzero(~np.isin(units, units[test])), test=test)
        for split in planned
        for test in [tests[split.fold]]
    ]
