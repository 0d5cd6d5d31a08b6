"""What the classifiers that train a network on images share."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_array, check_is_fitted

from mammojax import training
from mammojax.config import COMPUTE_DTYPES
from mammojax.data.images.collection import ImageArray
from mammojax.errors import InputError
from mammojax.estimators.bases.network import NetworkClassifier, logits_by_class
from mammojax.estimators.tags import TakesImages
from mammojax.selection.sklearn_private import Interval, StrOptions

COMPUTE_DTYPE = [StrOptions(set(COMPUTE_DTYPES))]
_FRACTION = [Interval(Real, 0, 1, closed="left")]
AUGMENTATION = {
    "rotation": [Interval(Real, 0, 180, closed="both")],
    "flip": ["boolean"],
    "zoom": _FRACTION,
    "intensity": _FRACTION,
}


class ImageNetworkClassifier(TakesImages, NetworkClassifier):
    """Base of the classifiers of images, which train with augmentation.

    `X` is (samples, height, width) in [0, 1]: an array, or a data set's images, which stay on disk.

    Attributes:
        held_out_: the rows of `X` that it did not train on, and their probabilities; or None.
    """

    constraints: ClassVar = {
        **NetworkClassifier.constraints,
        "dropout": _FRACTION,
        **AUGMENTATION,
        "compute_dtype": COMPUTE_DTYPE,
        "class_weight": [StrOptions({"balanced"}), None],
    }
    class_weight: str | None = None  # Models that were saved without it.
    _prediction_batch = 16

    def _smallest_image(self) -> int:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on images. The validation split is by `groups`."""
        images = as_images(X)
        targets, weights, groups = self._check_targets(images, y, sample_weight, groups)
        self.image_shape_ = images.shape[1:]
        if min(self.image_shape_) < self._smallest_image():
            raise InputError(
                f"This network needs images of at least {self._smallest_image()} pixels a side."
            )
        rows = np.flatnonzero(weights)
        if self.class_weight:
            weights = weights * compute_sample_weight(self.class_weight, targets, indices=rows)
        groups = None if groups is None else groups[rows]
        held_out = self._fit_network(images[rows], targets[rows], weights[rows], groups)
        self.held_out_ = None
        if held_out:
            self.held_out_ = rows[held_out[0]], held_out[1]
        return self

    def embed(self, X: Any) -> np.ndarray:
        """The features that the last layer sees: (samples, features)."""
        check_is_fitted(self, "variables_")
        images = self._network_inputs(X)
        headless = self._network(1).clone(outputs=None)
        return training.forward(headless, self.variables_, images, self._prediction_batch)

    def proba_of_embedding(self, features: np.ndarray) -> np.ndarray:
        """`predict_proba` of the images that `embed` gave these features for."""
        network = self._task().network
        logits = network.apply(self.variables_, features, False, method="classify")
        return self._probabilities(logits_by_class(np.asarray(logits)))

    def _task(self) -> training.Task:
        augment = training.Augmentation(self.rotation, self.flip, self.zoom, self.intensity)
        return replace(super()._task(), augment=augment)

    def _network_inputs(self, X: Any) -> np.ndarray | ImageArray:
        images = as_images(X)
        if images.shape[1:] != self.image_shape_:
            raise InputError(f"Expected images of {self.image_shape_}, got {images.shape[1:]}.")
        return images


def as_images(X: Any) -> np.ndarray | ImageArray:
    if isinstance(X, ImageArray):
        return X
    images = check_array(X, dtype=np.float32, allow_nd=True)
    if images.ndim != 3 or images.min() < 0 or images.max() > 1:
        raise InputError(
            f"Expected grey images of shape (samples, height, width) in [0, 1], got shape "
            f"{images.shape} with values from {images.min():g} to {images.max():g}."
        )
    return images
