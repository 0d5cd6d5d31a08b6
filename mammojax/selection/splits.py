"""Every split of the library: the protocols, and the inner split of a fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mammojax.data.dataset import Dataset
from mammojax.errors import InputError

_MANY_GROUPS_TO_A_FOLD = 10


class Split(NamedTuple):
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, folds: int, seed: int, keys: np.ndarray | None = None
) -> np.ndarray:
    """Give each sample a fold, keeping groups whole and each class evenly spread.

    Rare classes go first and large groups before small ones; each group joins the fold that has
    the least of its rarest class. So a class with two groups of its own spans two folds.

    Args:
        keys: `Dataset.fold_keys`. With them, the order of the samples does not matter. Many groups
            are then lined up by key within each class and cut into equal parts, so that another
            label, a subset or a few joined groups move only those near a cut.
    """
    _, label_of = np.unique(labels, return_inverse=True)
    _, group_of = np.unique(groups, return_inverse=True)
    counts = np.zeros((group_of.max() + 1, label_of.max() + 1), np.int64)
    np.add.at(counts, (group_of, label_of), 1)
    counts = counts[:, np.argsort((counts > 0).sum(axis=0), kind="stable")]
    rarest = (counts > 0).argmax(axis=1)
    sizes = counts.sum(axis=1)

    rng = np.random.default_rng(seed)
    draws = rng.random(len(counts)) if keys is None else _draws(keys, group_of, seed)
    if keys is not None and len(counts) >= _MANY_GROUPS_TO_A_FOLD * folds:
        fold_of_group = np.empty(len(counts), np.int64)
        for kind in np.unique(rarest):
            members = np.flatnonzero(rarest == kind)
            members = members[np.argsort(draws[members], kind="stable")]
            own = counts[members, kind]
            fold_of_group[members] = (own.cumsum() - own / 2) / own.sum() * folds
        if len(np.unique(fold_of_group)) == folds:
            return fold_of_group[group_of]

    # Fewest of the class decides, then fewest in all: one number holds both.
    loads = counts * (len(labels) + 1) + sizes[:, None]
    fold_loads = np.zeros((folds, counts.shape[1]), np.int64)
    fold_of_group = np.empty(len(counts), np.int64)
    for group in np.lexsort((draws, -sizes, rarest)):
        fold = fold_of_group[group] = fold_loads[:, rarest[group]].argmin()
        fold_loads[fold] += loads[group]
    return rng.permutation(folds)[fold_of_group[group_of]]


def _draws(keys: np.ndarray, group_of: np.ndarray, seed: int) -> np.ndarray:
    """A random number for each group that depends on the seed and its least key alone."""
    least = np.full(group_of.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, group_of, keys)
    salts = np.random.default_rng(seed).integers(2**63, size=2, dtype=np.uint64)
    return (least ^ salts[0]) * (salts[1] | np.uint64(1))


def inner_folds(labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int) -> np.ndarray:
    """`assign_folds` for a split inside a fit. Every such split comes through here."""
    if groups is None:
        groups = np.arange(len(labels))
    return assign_folds(labels, groups, folds, seed)


def inner_split(
    labels: np.ndarray, groups: np.ndarray | None, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and about `fraction` of them held out, split by group.

    Nothing is held out when either set would lack a class.
    """
    rows = np.arange(len(labels))
    return next(inner_splits(labels, groups, max(2, round(1 / fraction)), seed), (rows, rows[:0]))


def inner_splits(
    labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to train on and rows held out, for each inner fold with every class in both sets."""
    fold_of = inner_folds(labels, groups, folds, seed)
    for held_out in (fold_of == fold for fold in np.unique(fold_of)):
        if set(labels[held_out]) == set(labels[~held_out]):
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)


def protocol_splits(
    dataset: Dataset, protocol: str, folds: int, repeats: int, test_size: float | None, seed: int
) -> list[Split]:
    """The splits of a run. A copy of a known original goes where it goes, and is never scored.

    Nor is a sample that is marked as `seen`.
    """
    originals = np.flatnonzero(dataset.is_original)
    has_official = set(dataset.official_split) >= {"train", "test"}
    if protocol == "grouped" and dataset.official_only and not has_official:
        raise InputError(
            f"{dataset.name} can only be tested on its official split. Add the files of its other "
            "side."
        )
    if dataset.given_folds is not None and protocol != "grouped":
        raise InputError(f"data.fold goes with protocol=grouped, not {protocol}.")
    is_new = np.ones(len(originals), bool) if dataset.seen is None else ~dataset.seen[originals]
    splits = []
    for repeat in range(repeats):
        repeat_seed = int(np.random.default_rng([seed, repeat]).integers(2**31))
        if protocol == "sites" or (protocol == "grouped" and dataset.given_folds is not None):
            if repeats > 1:
                raise InputError("Sites and given folds are the same each time: set repeats to 1.")
            sides = _given_tests(dataset, originals, protocol)
        elif protocol == "grouped" and not dataset.official_only:
            sides = _grouped_tests(dataset, originals[is_new], folds, repeat_seed)
            sides = [np.isin(originals, originals[is_new][own]) for own in sides]
        elif protocol == "grouped" or (test_size is None and has_official):
            if repeats > 1:
                raise InputError(f"{dataset.name} has one official split: set repeats to 1.")
            sides = [dataset.official_split[originals] == "test"]
        else:
            sides = [_stratified_test(dataset.labels[originals], test_size or 0.2, repeat_seed)]
        if not (sides := [own for own in sides if (own & is_new).any()]):
            raise InputError(f"{dataset.name}: the model of start_from has seen every test sample.")
        for fold, is_test in enumerate(sides):
            units = dataset.originals if protocol == "paper" else dataset.groups
            train = np.flatnonzero(~np.isin(units, units[originals[is_test]]))
            _require_all_classes(dataset, train)
            splits.append(Split(repeat, fold, train, originals[is_test & is_new]))
    return splits


def _grouped_tests(dataset: Dataset, rows: np.ndarray, folds: int, seed: int) -> list[np.ndarray]:
    strata = dataset.labels if dataset.strata is None else dataset.strata
    keys = None if dataset.fold_keys is None else dataset.fold_keys[rows]
    fold_of = assign_folds(strata[rows], dataset.groups[rows], folds, seed, keys)
    if len(np.unique(fold_of)) < folds:
        count = len(np.unique(dataset.groups[rows]))
        new = " that the model of start_from has not seen" * (dataset.seen is not None)
        raise InputError(
            f"{dataset.name}: {count} groups (by {dataset.grouped_by}){new} cannot fill "
            f"{folds} folds. Lower folds or, if the wrong column or part of the path was taken for "
            "the patient, name the right one with data.group or data.pattern."
        )
    return [fold_of == fold for fold in range(folds)]


def _given_tests(dataset: Dataset, rows: np.ndarray, protocol: str) -> list[np.ndarray]:
    """Each site by name, or each of the user's folds."""
    given = dataset.sites if protocol == "sites" else dataset.given_folds
    if given is None or len(names := np.unique(given[rows])) < 2:
        raise InputError(
            f"{dataset.name}: protocol=sites needs two sites or more. Repeat --data, or name the "
            "site's column with data.site, or its part of the path with data.pattern."
        )
    return [given[rows] == name for name in names]


def _stratified_test(labels: np.ndarray, test_size: float, seed: int) -> np.ndarray:
    """An evenly spaced pick from the samples, shuffled and then sorted by class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    count = max(1, round(test_size * len(labels)))
    picked = order[((np.arange(count) + 0.5) * len(labels) / count).astype(int)]
    return np.isin(np.arange(len(labels)), picked)


def _require_all_classes(dataset: Dataset, train: np.ndarray) -> None:
    for name in sorted(set(dataset.classes) - set(dataset.labels[train])):
        members = dataset.labels == name
        raise InputError(
            f"{dataset.name}: a training set would have no sample of class {name!r}. Its "
            f"{members.sum()} sample(s) form {len(np.unique(dataset.groups[members]))} group(s) "
            f"(by {dataset.grouped_by}), all in one test set. Add samples of it, check its "
            "spelling, or merge classes with data.task."
        )
