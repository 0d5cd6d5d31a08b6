"""Cross-validation splits that keep groups whole, in scikit-learn's terms."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedShuffleSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mammojax.errors import InputError
from mammojax.selection.splits import inner_folds

Splits = list[tuple[np.ndarray, np.ndarray]]


class GroupedFolds(BaseCrossValidator):
    """Stratified k-fold cross-validation in which no group spans two folds.

    Like scikit-learn's `GroupKFold`, it needs `groups`, and asks for them under metadata routing.

    >>> y, patients = [0, 0, 0, 1, 1, 1], ["a", "a", "b", "c", "d", "d"]
    >>> sorted(test.tolist() for _, test in GroupedFolds(2).split(y, y, patients))
    [[0, 1, 3], [2, 4, 5]]

    Args:
        folds: how many; at least 2, and no more than there are groups.
        seed: decides among groups of equal size and class.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, folds: int = 5, seed: int = 0) -> None:
        if not isinstance(folds, int | np.integer) or folds < 2:
            raise InputError(f"folds is {folds!r}; it must be a whole number of at least 2.")
        self.folds: int = folds
        self.seed: int = seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.folds

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of each training set and test set. Without `y`, folds are not stratified."""
        if groups is None:
            raise InputError(
                "GroupedFolds needs groups: pass groups=..., or params={'groups': ...} under "
                "metadata routing."
            )
        check_consistent_length(X, y, groups)
        groups = column_or_1d(groups)
        if any(group is None or group != group for group in groups.tolist()):
            raise InputError("groups has missing values; each sample needs a group.")
        labels = np.zeros(len(groups)) if y is None else column_or_1d(y)
        if len(splits := grouped_splits(labels, groups, self.folds, self.seed)) < self.folds:
            raise InputError(f"{len(set(groups))} groups cannot fill {self.folds} folds.")
        yield from splits


def grouped_splits(y: Any, groups: Any, folds: int, seed: int) -> Splits:
    """Up to `folds` splits inside a fit. Without `groups`, each sample is a group."""
    fold_of = inner_folds(np.asarray(y), groups, folds, seed)
    tests = fold_of == np.unique(fold_of)[:, None]
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def keeping_groups_whole(cv: Any, X: Any, y: Any, groups: np.ndarray, classifier: bool) -> Any:
    """What stands in for an estimator's `cv`, so that every split is by group.

    A splitter that ignores groups is run on one sample of each, so its number of folds, repeats,
    shuffling and test size all hold. A list of splits is the caller's own choice, and is kept.
    """
    if isinstance(cv, GroupedFolds):
        return grouped_splits(y, groups, cv.folds, cv.seed)
    if isinstance(cv, str | list | tuple):
        return cv
    if get_routing_for_object(cv).consumes("split", ["groups"]):
        return list(cv.split(X, y, groups))
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) == len(groups):
        return cv
    if isinstance(cv, float):  # The share that `TunedThresholdClassifierCV` holds out.
        cv = StratifiedShuffleSplit(1, test_size=cv, random_state=0)
    labels = np.zeros(len(groups)) if y is None else np.asarray(y)
    splitter = check_cv(cv, labels, classifier=classifier)
    if not type(splitter).__module__.startswith("sklearn."):  # It may use groups unannounced.
        splits = list(splitter.split(X, y, groups))
        if not any(np.isin(group_of[test], group_of[train]).any() for train, test in splits):
            return splits
    # A group stands in the stratum of its rarest class.
    _, class_of, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rarest_first = np.argsort(counts[class_of].reshape(len(labels), -1)[:, 0], kind="stable")
    rows = np.sort(rarest_first[np.unique(group_of[rarest_first], return_index=True)[1]])
    return [
        tuple(np.flatnonzero(np.isin(group_of, group_of[rows[side]])) for side in sides)
        for sides in splitter.split(rows[:, None], labels[rows])
    ]
