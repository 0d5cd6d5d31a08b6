"""A convolutional network for grey images."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_array

from mammojax import training
from mammojax.data.images import ImageArray
from mammojax.errors import InputError
from mammojax.estimators.network import NetworkClassifier, at_least, widths
from mammojax.networks.cnn import CNN

_FRACTION = [Interval(Real, 0, 1, closed="left")]


class CNNClassifier(NetworkClassifier):
    """Convolution blocks, one dense layer and dropout, trained with augmentation.

    `X` is (samples, height, width) in [0, 1]: an array, or a data set's images, which stay on disk.
    The training arguments and fitted attributes are those of `KANClassifier`.

    Args:
        filters: channels of each block.
        dense: width of the dense layer.
        dropout: rate after the dense layer.
        batch_norm: whether blocks normalise their convolution.
        rotation: largest rotation of a training image, in degrees.
        flip: whether half the training images are mirrored.
        zoom: largest change of a training image's scale, as a fraction.
        intensity: largest change of a training image's brightness, as a fraction.
    """

    _parameter_constraints: ClassVar = {
        **NetworkClassifier._parameter_constraints,
        "filters": [tuple, list, at_least(1)],
        "dense": [at_least(1)],
        "dropout": _FRACTION,
        "batch_norm": ["boolean"],
        "rotation": [Interval(Real, 0, 180, closed="both")],
        "flip": ["boolean"],
        "zoom": _FRACTION,
        "intensity": _FRACTION,
    }
    _prediction_batch = 16

    def __init__(
        self,
        filters: int | tuple[int, ...] = (32, 64, 128),
        *,
        dense: int = 256,
        dropout: float = 0.5,
        batch_norm: bool = False,
        rotation: float = 20.0,
        flip: bool = True,
        zoom: float = 0.2,
        intensity: float = 0.1,
        epochs: int = 15,
        batch_size: int | None = 32,
        learning_rate: float = 5e-4,
        weight_decay: float | None = 0.01,
        schedule: str = "cosine",
        validation_fraction: float = 0.15,
        patience: int | None = 5,
        refit: bool = False,
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self.filters = filters
        self.dense = dense
        self.dropout = dropout
        self.batch_norm = batch_norm
        self.rotation = rotation
        self.flip = flip
        self.zoom = zoom
        self.intensity = intensity
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.refit = refit
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on images. The inner split keeps each of `groups` on one side."""
        images = _as_images(X)
        targets, weights, groups = self._check_targets(images, y, sample_weight, groups)
        self.image_shape_ = images.shape[1:]
        smallest = 2 ** len(widths("filters", self.filters))
        if min(self.image_shape_) < smallest:
            raise InputError(f"With these filters, images need at least {smallest} pixels a side.")
        rows = np.flatnonzero(weights)
        self._fit_network(
            images[rows], targets[rows], weights[rows], None if groups is None else groups[rows]
        )
        return self

    def _network(self, outputs: int) -> CNN:
        filters = widths("filters", self.filters)
        return CNN(outputs, filters, self.dense, self.dropout, self.batch_norm)

    def _task(self) -> training.Task:
        augment = training.Augmentation(self.rotation, self.flip, self.zoom, self.intensity)
        return replace(super()._task(), augment=augment)

    def _network_inputs(self, X: Any) -> np.ndarray | ImageArray:
        images = _as_images(X)
        if images.shape[1:] != self.image_shape_:
            raise InputError(f"Expected images of {self.image_shape_}, got {images.shape[1:]}.")
        return images

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _as_images(X: Any) -> np.ndarray | ImageArray:
    if isinstance(X, ImageArray):
        return X
    images = check_array(X, dtype=np.float32, allow_nd=True)
    if images.ndim != 3 or images.min() < 0 or images.max() > 1:
        raise InputError(
            f"Expected grey images of shape (samples, height, width) in [0, 1], got shape "
            f"{images.shape} with values from {images.min():g} to {images.max():g}."
        )
    return images
