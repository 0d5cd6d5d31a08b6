"""The stacked autoencoder of Priyadarshni et al. 2024, as a transformer."""

import itertools
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import jax
import numpy as np
import optax
import scipy.linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from mammojax import training
from mammojax.estimators.bases.network import at_least, widths
from mammojax.networks.autoencoder import Autoencoder, kernel_gain
from mammojax.selection.sklearn_private import Estimator, Interval, check_parameters

_ROWS_AT_ONCE = 128


class StackedAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Reduces wide features to a code in (0, 1) that keeps both them and their class.

    Each layer first learns to reconstruct its own input. Then all train together, on the relative
    reconstruction error plus, if `fit` gets labels, a classifier's cross-entropy.

    Args:
        hidden: widths of the layers before the code.
        code: width of the code.
        pretraining_epochs: passes over the data for each layer alone.
        epochs: passes for the whole stack.
        classification_weight: of the cross-entropy in the loss.
        weight_decay: AdamW's decoupled L2 decay.
        in_span: whether, with far fewer samples than features, it trains on the samples'
            coordinates in their own span. The best weights lie in that span, and it is much
            faster, but AdamW takes other steps there.

    Attributes:
        variables_: the network's weights.
        history_: the loss during joint training.
    """

    in_span = True  # Models that were saved without it.

    constraints: ClassVar = {
        "in_span": ["boolean"],
        "hidden": [tuple, list, at_least(1)],
        "code": [at_least(1)],
        "pretraining_epochs": [at_least(0)],
        "epochs": [at_least(1)],
        "batch_size": [at_least(1)],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "classification_weight": [Interval(Real, 0, None, closed="left")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        hidden: int | tuple[int, ...] = (256, 128),
        code: int = 64,
        *,
        pretraining_epochs: int = 20,
        epochs: int = 20,
        batch_size: int = 64,
        learning_rate: float = 0.05,
        classification_weight: float = 1.0,
        weight_decay: float = 0.01,
        in_span: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden = hidden
        self.code = code
        self.pretraining_epochs = pretraining_epochs
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.classification_weight = classification_weight
        self.weight_decay = weight_decay
        self.in_span = in_span
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on (samples, features)."""
        check_parameters(self)
        X = validate_data(self, X, dtype=np.float32, ensure_min_samples=2)
        check_consistent_length(X, y)
        self._n_features_out = self.code
        X = self._fit_scale(X)
        if not self.in_span or 2 * len(X) > X.shape[1]:
            self._train(X, y)
            return self
        coordinates, mixing = _span(X)
        outer = self._train(coordinates, y)["params"]["layer0"]
        gain = kernel_gain(coordinates.shape[1]) / kernel_gain(X.shape[1])
        for name in ("kernel", "back_bias"):
            outer[name] = X.T @ (gain * mixing @ outer[name])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The codes: (samples, code)."""
        check_is_fitted(self, "variables_")
        X = validate_data(self, X, dtype=np.float32, reset=False)
        network = Autoencoder(self._widths(X))
        return training.forward(network, self.variables_, self._scaled(X), _ROWS_AT_ONCE) + 0.5

    def _widths(self, X: np.ndarray) -> tuple[int, ...]:
        return X.shape[1], *widths("hidden", self.hidden), self.code

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        scaled = X - self.mean_
        return np.multiply(scaled, self.gain_, out=scaled)

    def _fit_scale(self, X: np.ndarray) -> np.ndarray:
        """Centre and scale `X` to a total variance that the first layer's sigmoids can carry."""
        self.mean_ = X.mean(axis=0, dtype=np.float64).astype(np.float32)
        X = X - self.mean_
        spread = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X)) * (np.ptp(X, axis=0) > 0)
        if not spread.any():
            raise ValueError("No feature varies between the training samples.")
        # The median keeps a feature that was seldom active from dominating a new sample.
        gain = (spread > 0) / (spread + np.median(spread[spread > 0]))
        self.gain_ = gain * min(self._widths(X)[:2]) ** 0.5 / np.linalg.norm(gain * spread)
        return np.multiply(X, self.gain_, out=X)

    def _train(self, X: np.ndarray, y: Any) -> training.Variables:
        seed = int(check_random_state(self.random_state).randint(2**31))
        classes, targets = np.unique(np.zeros(len(X)) if y is None else y, return_inverse=True)
        samples = targets.astype(np.int32), np.ones(len(X))
        settings = training.Settings(
            self.epochs, self.batch_size, self.learning_rate, self.weight_decay, seed=seed
        )
        sizes, codes = self._widths(X), X
        params: training.Variables = {}
        for number, pair in enumerate(itertools.pairwise(sizes if self.pretraining_epochs else ())):
            task = training.Task(Autoencoder(pair, first=number), _Loss(min(sizes[:2])))
            alone = replace(settings, epochs=self.pretraining_epochs)
            layer = training.train(task, alone, codes, *samples).variables
            codes = training.forward(task.network, layer, codes, _ROWS_AT_ONCE)
            params |= layer["params"]
        task = training.Task(
            Autoencoder(sizes, len(classes)), _Loss(min(sizes[:2]), self.classification_weight)
        )
        self.variables_, _, self.history_ = training.train(
            task, settings, X, *samples, pretrained={"params": params}
        )
        return self.variables_


@dataclass(frozen=True)
class _Loss:
    variance: float
    classification_weight: float = 0.0

    def __call__(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        loss = outputs[:, 0] / self.variance
        if not self.classification_weight:
            return loss
        entropy = optax.softmax_cross_entropy_with_integer_labels(outputs[:, 1:], targets)
        return loss + self.classification_weight * entropy


def _span(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' coordinates in an orthonormal basis of their span, which is `X.T @ mixing`.

    Columns of zeros are added, so that folds of nearly equal size share a compilation.
    """
    variances, vectors = scipy.linalg.eigh(X @ X.T, driver="evd", overwrite_a=True)
    kept = variances > 1e-6 * variances[-1]
    vectors, lengths = vectors[:, kept], np.sqrt(variances[kept])
    edges = (0, 0), (0, len(X) + -len(X) % 256 - kept.sum())
    return np.pad(vectors * lengths, edges), np.pad(vectors / lengths, edges)
