"""A radial basis function network for tables."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.utils import check_random_state

from mammojax import training
from mammojax.estimators.bases import network
from mammojax.estimators.bases.network import NetworkClassifier, at_least
from mammojax.estimators.bases.table_network import TableNetworkClassifier
from mammojax.layers.rbf import KERNELS
from mammojax.networks.rbfnn import RBFNN
from mammojax.selection import splits
from mammojax.selection.sklearn_private import Interval, StrOptions

# A width starts as the mean distance to this many other centres.
_NEIGHBOURS = 8
# The closed form aims to put the true class's logit this far above the others.
_MARGIN = 4.0


class RBFNNClassifier(TableNetworkClassifier):
    """An RBF network that takes unscaled columns and gives calibrated probabilities.

    Columns are standardised and passed through asinh. K-means within each class places the
    centres, and their spacing sets the widths. The output weights start at their closed form, a
    ridge regression on the hidden units. Gradient descent then trains all three.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> RBFNNClassifier(random_state=0).fit(X, y).predict(X[[0, 60, 120]])
    array([0, 1, 2])

    Args:
        centres: hidden units, shared equally among the classes. Each class has at least one, and
            no more than it has distinct samples.
        kernel: "gaussian", "multiquadric", "inverse_multiquadric" or "thin_plate".
        normalise: whether the hidden units are divided by their sum.
        width: multiplies the starting widths. Wider units give a smoother function, which suits
            few samples of many noisy columns. None is 1, or 4 inside a `RegionClassifier`.
        ridge: added to the hidden units' covariance in the closed form, as a share of their
            variance.
        epochs: passes over the data.
        batch_size: samples per step, or None for all of them.
        learning_rate: Adam's peak rate.
        calibration_fraction: share held out, by group, from a first fit, to find the temperature.
            With 0, or when that is under 20 samples, the probabilities are left as trained.
        random_state: seed of k-means, the batches and the inner split.
        progress: whether to draw a progress bar.

    Attributes:
        classes_: the class labels.
        start_: the network's weights before gradient descent.
        variables_: the trained weights. Centres are in the scaled columns.
        temperature_: what the logits are divided by.
        history_: training loss at each check.
        n_parameters_: number of trained weights.
    """

    constraints: ClassVar = {
        **{
            name: NetworkClassifier.constraints[name]
            for name in ("epochs", "batch_size", "learning_rate", "random_state", "progress")
        },
        "centres": [at_least(1)],
        "kernel": [StrOptions(set(KERNELS))],
        "normalise": ["boolean"],
        "width": [Interval(Real, 0, None, closed="neither"), None],
        "ridge": [Interval(Real, 0, None, closed="neither")],
        "calibration_fraction": [Interval(Real, 0, 0.5, closed="both")],
    }
    _prediction_batch = 256
    width: float | None = None  # For saved models that lack it.
    # `fit` does its own holding out, since the start too must not see those samples. Decay would
    # draw the centres to the origin.
    validation_fraction, patience, refit, weight_decay, schedule = 0.0, None, False, 0.0, "cosine"

    def __init__(
        self,
        centres: int = 32,
        *,
        kernel: str = "gaussian",
        normalise: bool = False,
        width: float | None = None,
        ridge: float = 0.01,
        epochs: int = 30,
        batch_size: int | None = 128,
        learning_rate: float = 0.01,
        calibration_fraction: float = 0.15,
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on (samples, features). The calibration split is by `groups`."""
        inputs, targets, weights, groups = self._fit_columns(X, y, sample_weight, groups)
        seed = int(check_random_state(self.random_state).randint(2**31))

        def train(part: np.ndarray | slice) -> None:
            self.start_ = self._start(inputs[part], targets[part], weights[part], seed)
            self._fit_network(inputs[part], targets[part], weights[part], None)

        temperature, share = 1.0, self.calibration_fraction
        if share * len(targets) >= network._FEWEST_HELD_OUT:
            fitted, held_out = splits.inner_split(targets, groups, share, seed)
            if len(held_out):
                train(fitted)
                logits = self._logits(self.variables_, inputs[held_out])
                temperature, _ = network._best_temperature(
                    logits, targets[held_out], weights[held_out]
                )
        train(slice(None))
        self.temperature_ = temperature
        return self

    def _start(
        self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, seed: int
    ) -> training.Variables:
        centres = _centres(inputs, targets, weights, self.centres, seed)
        nearest = np.sort(cdist(centres, centres), axis=1)[:, 1 : _NEIGHBOURS + 1]
        widths = (self.width or 1) * nearest.sum(axis=1) / max(1, nearest.shape[1])
        hidden = {"centres": centres, "log_widths": np.log(np.where(widths > 0, widths, 1))}
        # With the identity for its output weights, the network gives its hidden units.
        count = len(centres)
        probe = _variables(hidden, np.eye(count), np.zeros(count))
        model = RBFNN(count, count, self.kernel, self.normalise)
        units = training.forward(model, probe, inputs, self._prediction_batch).astype(float)
        logits = _MARGIN * np.eye(len(self.classes_))[targets]
        logits = np.diff(logits) if len(self.classes_) == 2 else logits
        return _variables(hidden, *_least_squares(units, logits, weights, self.ridge))

    def _pretrained(self) -> training.Variables:
        return self.start_

    def _network(self, outputs: int) -> RBFNN:
        centres = len(self.start_["params"]["hidden"]["centres"])
        return RBFNN(centres, outputs, self.kernel, self.normalise)


def _centres(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int, seed: int
) -> np.ndarray:
    classes, centres = np.unique(targets), []
    for index, target in enumerate(classes):
        members = inputs[targets == target].astype(float)
        share = np.clip((count + index) // len(classes), 1, len(np.unique(members, axis=0)))
        means = KMeans(share, n_init=1, random_state=seed)
        centres.append(
            means.fit(members, sample_weight=weights[targets == target]).cluster_centers_
        )
    return np.vstack(centres)


def _least_squares(
    units: np.ndarray, wanted: np.ndarray, weights: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of a ridge regression."""
    weights = weights / weights.sum()
    variance = weights @ np.square(units - weights @ units)
    fitted = Ridge(ridge * variance.mean() + 1e-12).fit(units, wanted, weights)
    return fitted.coef_.reshape(-1, units.shape[1]).T, fitted.intercept_


def _variables(
    hidden: dict[str, np.ndarray], kernel: np.ndarray, bias: np.ndarray
) -> training.Variables:
    layers = {"hidden": hidden, "output": {"kernel": kernel, "bias": bias}}
    return {
        "params": {
            layer: {name: values.astype(np.float32) for name, values in arrays.items()}
            for layer, arrays in layers.items()
        }
    }
