"""A Kolmogorov-Arnold network for tables."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import validate_data

from mammojax.estimators.network import NetworkClassifier, at_least, widths
from mammojax.networks.kan import KAN


class KANClassifier(NetworkClassifier):
    """A KAN that takes unscaled columns and gives calibrated probabilities.

    Each column is standardised and passed through asinh, which draws long tails into the
    splines' grid.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KANClassifier(random_state=0).fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])

    Args:
        hidden: widths of the hidden layers; `()` gives an additive model.
        grid_size: intervals of each spline.
        spline_order: polynomial degree of each spline.
        epochs: passes over the data, at most.
        batch_size: samples per step, or None for all of them.
        learning_rate: AdamW's peak rate.
        weight_decay: AdamW's decoupled decay. None gives 500 / samples, at most 1.
        schedule: "cosine" or "constant".
        validation_fraction: share held out for early stopping and calibration. With 0, or when
            that is under 20 samples, all the data trains and neither is done.
        patience: validation checks worse than the best before training stops.
        refit: whether to train again on all the data, up to the epoch that was picked.
        random_state: seed of the weights, the batches and the inner split.
        progress: whether to draw a progress bar.

    Attributes:
        classes_: the class labels.
        variables_: the network's weights.
        temperature_: what the logits are divided by.
        epochs_: the epoch that was kept.
        history_: training and validation loss at each check.
        n_parameters_: number of trained weights.
    """

    _parameter_constraints: ClassVar = {
        **NetworkClassifier._parameter_constraints,
        "hidden": [tuple, list, at_least(1)],
        "grid_size": [at_least(1)],
        "spline_order": [at_least(1)],
    }
    _prediction_batch = 128

    def __init__(
        self,
        hidden: int | tuple[int, ...] = (16,),
        *,
        grid_size: int = 5,
        spline_order: int = 3,
        epochs: int = 40,
        batch_size: int | None = 128,
        learning_rate: float = 0.03,
        weight_decay: float | None = None,
        schedule: str = "cosine",
        validation_fraction: float = 0.15,
        patience: int | None = 10,
        refit: bool = True,
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on (samples, features). The inner split keeps each of `groups` on one side."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        targets, weights, groups = self._check_targets(X, y, sample_weight, groups)
        rows, weights = _distinct_rows(X, targets, weights, groups)
        X = X[rows]
        self.mean_ = np.average(X, axis=0, weights=weights)
        spread = np.sqrt(np.average(np.square(X - self.mean_), axis=0, weights=weights))
        # A column that never varied has taught nothing, so it must not sway a prediction.
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, spread, np.inf)
        self._fit_network(
            self._scaled(X), targets[rows], weights, None if groups is None else groups[rows]
        )
        return self

    def _network(self, outputs: int) -> KAN:
        hidden = widths("hidden", self.hidden)
        return KAN((*hidden, outputs), self.grid_size, self.spline_order)

    def _network_inputs(self, X: Any) -> np.ndarray:
        return self._scaled(validate_data(self, X, dtype=np.float64, reset=False))

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return np.arcsinh((X - self.mean_) / self.scale_).astype(np.float32)


def _distinct_rows(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """One row for each set of identical samples, with their total weight, in a canonical order.

    So a weight of 2 and a repeated row give the same model, and a copy cannot be held out
    against its twin.
    """
    rows = np.flatnonzero(weights)
    samples = np.column_stack([X, targets] + ([] if groups is None else [groups]))[rows]
    as_bytes = np.ascontiguousarray(samples).view(f"V{samples.shape[1] * samples.itemsize}")
    _, first, member_of = np.unique(as_bytes[:, 0], return_index=True, return_inverse=True)
    return rows[first], np.bincount(member_of, weights[rows])
