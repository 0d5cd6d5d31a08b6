"""A convolutional network for grey images."""

from typing import ClassVar

import numpy as np

from mammojax.estimators.bases.image_network import ImageNetworkClassifier
from mammojax.estimators.bases.network import at_least, widths
from mammojax.networks.cnn import CNN


class CNNClassifier(ImageNetworkClassifier):
    """Convolution blocks, one dense layer and dropout, trained with augmentation.

    `X` is (samples, height, width) in [0, 1]: an array, or a data set's images, which stay on disk.
    The training arguments and fitted attributes are those of `KANClassifier`.

    Args:
        filters: channels of each block.
        dense: width of the hidden dense layer, or None for none.
        dropout: rate before the last layer.
        batch_norm: whether blocks normalise their convolution.
        pad_first: whether the first convolution is padded ("same") or not ("valid").
        pool: whether each block ends in a 2x2 max pool.
        rotation: largest rotation of a training image, in degrees.
        flip: whether half the training images are mirrored.
        zoom: largest change of a training image's scale, as a fraction.
        intensity: largest change of a training image's brightness, as a fraction.
        class_weight: "balanced" gives each class the same weight in the loss. The probabilities
            are then those of equally common classes.
        compute_dtype: of the activations, "float32" or "bfloat16". Weights stay float32.
    """

    constraints: ClassVar = {
        **ImageNetworkClassifier.constraints,
        "filters": [tuple, list, at_least(1)],
        "dense": [at_least(1), None],
        "pad_first": ["boolean"],
        "pool": ["boolean"],
        "batch_norm": ["boolean"],
    }

    def __init__(
        self,
        filters: int | tuple[int, ...] = (32, 64, 128),
        *,
        dense: int | None = 256,
        dropout: float = 0.5,
        batch_norm: bool = False,
        pad_first: bool = True,
        pool: bool = True,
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
        class_weight: str | None = None,
        compute_dtype: str = "float32",
        random_state: int | np.random.RandomState | None = None,
        progress: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _smallest_image(self) -> int:
        return 2 ** (self.pool * len(widths("filters", self.filters))) + 2 * (not self.pad_first)

    def _network(self, outputs: int) -> CNN:
        filters = widths("filters", self.filters)
        blocks = self.batch_norm, self.pad_first, self.pool
        return CNN(outputs, filters, self.dense, self.dropout, *blocks, dtype=self.compute_dtype)
