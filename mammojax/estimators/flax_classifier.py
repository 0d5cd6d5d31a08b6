"""A user's Flax module as a scikit-learn classifier."""

import functools
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import numpy as np
from flax import nnx
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from mammojax import training
from mammojax.data.images.collection import ImageArray
from mammojax.errors import InputError
from mammojax.estimators.bases.columns import distinct_rows, mean_and_scale
from mammojax.estimators.bases.image_network import AUGMENTATION, as_images
from mammojax.estimators.bases.network import NetworkClassifier, cross_entropy
from mammojax.networks.user_module import UserNetwork


class FlaxClassifier(NetworkClassifier):
    """Trains any Linen or NNX module from inputs to logits, and calibrates its probabilities.

    `X` is a table, grey images (samples, height, width), or an array of more axes. The other
    arguments and the fitted attributes are those of `KANClassifier` and `CNNClassifier`.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> module = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(3)])
    >>> FlaxClassifier(module, random_state=0).fit(X, y).predict(X[[0, 80, 160]])
    array([0, 1, 2])

    Args:
        module: gives one logit for each class; for two classes, a single one will do. It may be a
            Linen module, an NNX module, whose weights each fit starts from and never changes, or a
            class or function that builds either. That gets whichever it requires of `rngs`,
            `n_classes` and `n_features`.
        standardise: whether a table's columns are scaled to a mean of 0 and a variance of 1.

    Attributes:
        layout_: how the module gets grey images: with "one channel", "as given", "flat" or with
            "three channels". It is the first of these for which it gives logits.
    """

    constraints: ClassVar = {
        **NetworkClassifier.constraints,
        **AUGMENTATION,
        "module": [nn.Module, nnx.Module, callable],
        "standardise": ["boolean"],
    }

    def __init__(
        self,
        module: Any = None,
        *,
        standardise: bool = True,
        rotation: float = 0.0,
        flip: bool = False,
        zoom: float = 0.0,
        intensity: float = 0.0,
        epochs: int = 50,
        batch_size: int | None = 32,
        learning_rate: float = 3e-3,
        weight_decay: float | None = 0.01,
        schedule: str = "cosine",
        validation_fraction: float = 0.15,
        patience: int | None = 10,
        refit: bool = False,
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A factory that has no name to be stored under gives way to the module that it builds."""
        state, factory = dict(super().__getstate__()), self.module
        factory = factory.func if isinstance(factory, functools.partial) else factory
        if "variables_" in state and "<" in getattr(factory, "__qualname__", ""):
            state["module"] = self._network().built(jax.random.key(0))
        return state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train. The validation split is by `groups`."""
        if not isinstance(X, ImageArray):
            X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], allow_nd=True)
        targets, weights, groups = self._check_targets(X, y, sample_weight, groups)
        self.input_shape_, self.mean_, self.scale_ = X.shape[1:], None, None
        if len(X.shape) == 2:
            rows, weights = distinct_rows(X, targets, weights, groups)
            if self.standardise:
                self.mean_, self.scale_ = mean_and_scale(X[rows], weights)
        else:
            rows, weights = np.flatnonzero(weights), weights[weights > 0]
            X = as_images(X) if self._augmentation() else X
        network = UserNetwork.of(self.module, self.input_shape_, len(self.classes_))
        self.layout_, self.digest_ = network.layout, network.digest
        groups = None if groups is None else groups[rows]
        held_out = self._fit_network(self._prepared(X[rows]), targets[rows], weights, groups)
        # Of identical rows only one is named, so a table's scores would not count the others.
        is_whole = len(X.shape) > 2 or len(rows) == len(X)
        self.held_out_ = (rows[held_out[0]], held_out[1]) if held_out and is_whole else None
        return self

    def trained_module(self) -> nn.Module | nnx.Module:
        """The module with its trained weights, without the standardising and the calibration."""
        check_is_fitted(self, "variables_")
        return self._network().with_weights(self.variables_)

    @property
    def _prediction_batch(self) -> int:  # type: ignore[override]
        return 128 if len(self.input_shape_) == 1 else 16

    def _network(self, outputs: int | None = None) -> Any:
        classes = len(self.classes_)
        return UserNetwork(self.module, self.input_shape_, classes, self.layout_, self.digest_)

    def _augmentation(self) -> training.Augmentation | None:
        amounts = self.rotation, self.flip, self.zoom, self.intensity
        applies = any(amounts) and len(self.input_shape_) > 1
        return training.Augmentation(*amounts) if applies else None

    def _task(self) -> training.Task:
        augment = self._augmentation()
        return training.Task(self._network(), cross_entropy, augment, masks_padding=False)

    def _network_inputs(self, X: Any) -> training.Rows:
        if not isinstance(X, ImageArray):
            X = validate_data(self, X, dtype=[np.float64, np.float32], allow_nd=True, reset=False)
        if X.shape[1:] != self.input_shape_:
            raise InputError(f"Expected samples of {self.input_shape_}, got {X.shape[1:]}.")
        return self._prepared(X)

    def _prepared(self, X: Any) -> training.Rows:
        if self.mean_ is not None:
            X = (X - self.mean_) / self.scale_
        return X if isinstance(X, ImageArray) else X.astype(np.float32, copy=False)
