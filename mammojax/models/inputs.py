"""The stateless side of a model: how samples become its estimator's `X`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mammojax.data.images.collection import ImageArray, Images
from mammojax.data.tables.features import Features, Schema
from mammojax.errors import InputError
from mammojax.features.cached import Contrasted, cached_features
from mammojax.features.frozen import FrozenBackbone
from mammojax.features.hog import hog_features
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import load_weights, weights_digest

MAX_IMAGE_SIZE = 1024
IMAGE_FEATURES = ("pixels", "hog", *BACKBONES)


@dataclass(frozen=True)
class TableInput:
    """`missing` are the words that stood for an empty cell in the training data."""

    columns: Schema
    missing: Sequence[str] = ()

    def of(self, features: Features) -> np.ndarray:
        return features.values


@dataclass(frozen=True)
class ImageInput:
    """Images stretched to a square, as they are or as one vector each.

    Attributes:
        features: "pixels", "hog", a frozen backbone's name, or None for the images themselves.
            Several backbones give their features side by side.
        bit_depth: of the training files that did not state theirs.
        crops: whether the samples were lesion crops.
        weights: each backbone's safetensors file, or None for the hub's.
        pooled: whether a backbone's last maps are averaged, or flattened.
        contrast: gain and offset of a linear change of intensities.
        compute_dtype: of a backbone's activations.
    """

    size: int
    features: str | Sequence[str] | None
    bit_depth: int | None = None
    crops: bool = False
    weights: str | Sequence[str | None] | None = None
    pooled: bool = True
    contrast: Sequence[float] | None = None
    compute_dtype: str = "float32"

    @property
    def backbones(self) -> dict[str, str | None]:
        """Each frozen backbone's name and file."""
        names = [name for name in several(self.features) if name in BACKBONES]
        return dict(zip(names, several(self.weights) or [None] * len(names), strict=False))

    def of(self, images: Images) -> np.ndarray | ImageArray:
        resized = images.resized(self.size)
        if self.contrast:
            resized = Contrasted(resized.digests, resized.gains, self.size, *self.contrast)
        if self.features is None:
            return resized
        if self.features == "pixels":
            return np.asarray(resized).reshape(len(resized), -1)
        if self.features == "hog":
            return cached_features(resized, "hog", hog_features)
        return np.hstack([self._deep(resized, *item) for item in self.backbones.items()])

    def _deep(self, images: ImageArray, name: str, path: str | None) -> np.ndarray:
        backbone = BACKBONES[name].network
        if images.size < backbone.smallest_image:
            raise InputError(f"{name} needs an image_size of at least {backbone.smallest_image}.")
        weights = load_weights(name, path)
        frozen = FrozenBackbone(backbone, weights, self.pooled, self.compute_dtype)
        kind = f"{weights_digest(weights)} {self.pooled} {self.compute_dtype}"
        return cached_features(images, kind, frozen, frozen.images_at_once)


def several(value: Any) -> tuple:
    """A config's value that may be missing, one item or several."""
    return tuple(value) if isinstance(value, tuple | list) else () if value is None else (value,)
