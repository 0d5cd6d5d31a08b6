"""What a stack trains and is tested on, from its members' finished folds."""

import functools

import numpy as np

from mammojax.data import Dataset
from mammojax.data.tables.features import Features
from mammojax.errors import InputError, listing
from mammojax.models.stacking import member_logits
from mammojax.runs.workdir import FoldResult

# Rows, and a member's probabilities for them.
Scored = list[tuple[np.ndarray, np.ndarray]]


def of_split(members: dict[str, FoldResult], dataset: Dataset) -> tuple[Features, np.ndarray]:
    """The logits of one split, and the training rows that every member scored out of fold."""
    scored = {
        role: [(own.inner_rows, own.inner_probabilities), (own.rows, own.probabilities)]
        for role, own in members.items()
    }
    rows = functools.reduce(np.intersect1d, (own.inner_rows for own in members.values()))
    return _logits(scored, dataset), _trainable(rows, dataset)


def of_all(members: dict[str, list[FoldResult]], dataset: Dataset) -> tuple[Features, np.ndarray]:
    """For the model that is refitted on all the data, the test folds are its out-of-fold scores."""
    scored = {
        role: [(own.rows, own.probabilities) for own in folds] for role, folds in members.items()
    }
    rows = np.unique(np.hstack([own.rows for own in next(iter(members.values()))]))
    return _logits(scored, dataset), _trainable(rows, dataset)


def _logits(scored: dict[str, Scored], dataset: Dataset) -> Features:
    """A row for each sample, NaN where a member gave no score."""
    classes = dataset.classes
    probabilities = {role: np.full((len(dataset), len(classes)), np.nan) for role in scored}
    for role, parts in scored.items():
        for rows, own in parts:
            probabilities[role][rows] = own
    return member_logits(probabilities, classes)


def _trainable(rows: np.ndarray, dataset: Dataset) -> np.ndarray:
    rows = rows[dataset.is_original[rows]]
    if absent := sorted(set(dataset.classes) - set(dataset.labels[rows])):
        raise InputError(
            f"a training set has too few groups of {listing(absent)} to give the out-of-fold "
            "scores that the stack is fitted on. Raise folds, or merge classes with data.task."
        )
    return rows
