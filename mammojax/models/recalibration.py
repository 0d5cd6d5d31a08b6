"""Logistic recalibration of a frozen model, on part of a new site's data."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.model_selection import train_test_split

from mammojax.data import Dataset
from mammojax.data.spelling import value_key
from mammojax.errors import InputError

_LEAST_PROBABILITY = 1e-12
# A positive slope keeps the model's ranking, and so its AUC.
_LEAST_SLOPE = 1e-3


class Recalibration(NamedTuple):
    """softmax(slope * log(probabilities) + intercepts). For two classes, this is Platt scaling."""

    slope: float
    intercepts: list[float]
    """One for each class; the first is 0."""

    @classmethod
    def fit(cls, probabilities: np.ndarray, y: np.ndarray) -> "Recalibration":
        logs, count = _logs(probabilities), probabilities.shape[1]
        # Platt's soft targets keep the slope finite where the classes are separable.
        doubt = 1 / (np.bincount(y, minlength=count)[y, None] + 2)
        targets = np.where(np.eye(count, dtype=bool)[y], 1 - doubt, doubt / (count - 1))

        def loss_and_gradient(params: np.ndarray) -> tuple[float, np.ndarray]:
            fitted = log_softmax(params[0] * logs + np.append(0, params[1:]), axis=1)
            errors = np.exp(fitted) - targets
            return -(targets * fitted).sum(), np.append((errors * logs).sum(), errors.sum(0)[1:])

        bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * (count - 1)
        found = minimize(loss_and_gradient, np.eye(count)[0], jac=True, bounds=bounds, tol=1e-12)
        return cls(float(found.x[0]), [0.0, *found.x[1:].tolist()])

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.slope * _logs(probabilities) + self.intercepts, axis=1)


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.astype(float).clip(_LEAST_PROBABILITY))


def recalibration_set(dataset: Dataset, part: float | str, seed: int) -> np.ndarray:
    """Whether each sample is in it. Groups stay whole.

    Args:
        part: a share of the groups, drawn by `seed` and stratified; or `COLUMN=VALUE`.
    """
    is_positive = dataset.labels == dataset.positive
    column, by_column, value = str(part).partition("=")
    if by_column:
        cells = dataset.column(column, "--recalibrate")
        chosen = dataset.groups[[value_key(cell) == value_key(value) for cell in cells]]
    else:
        groups = np.unique(dataset.groups)
        has_positive = np.isin(groups, dataset.groups[is_positive])
        try:
            chosen, _ = train_test_split(
                groups, train_size=float(part), stratify=has_positive, random_state=seed
            )
        except ValueError as error:
            raise InputError(
                f"{dataset.name}: --recalibrate is {part!r}. It must be COLUMN=VALUE, or a share "
                f"between 0 and 1 that leaves both parts some of the {has_positive.sum()} group(s) "
                f"with {dataset.positive} and of the {(~has_positive).sum()} without."
            ) from error
    is_chosen = np.isin(dataset.groups, chosen)
    for name, rows, fewest in (("to recalibrate on", is_chosen, 2), ("to score", ~is_chosen, 1)):
        counts = [len(set(dataset.groups[rows & side])) for side in (is_positive, ~is_positive)]
        if min(counts) < fewest:
            raise InputError(
                f"{dataset.name}: --recalibrate={part} leaves {counts[0]} group(s) with "
                f"{dataset.positive} and {counts[1]} with another class {name}, where each needs "
                f"{fewest} or more."
            )
    return is_chosen
