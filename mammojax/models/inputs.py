"""The stateless part of a model: how samples become its estimator's `X`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.data.images.collection import ImageArray, Images
from mammojax.data.tables.features import Features, Schema
from mammojax.errors import InputError
from mammojax.features.cached import Contrasted, cached_features
from mammojax.features.frozen import FrozenBackbone
from mammojax.features.function import FeatureFunction, function_features, save_answer
from mammojax.features.hog import hog_features
from mammojax.files.user_code import name_of
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import load_backbone, names_a_backbone

MAX_IMAGE_SIZE = 1024
_PLAIN = ("pixels", "hog")
IMAGE_FEATURES_HELP = (
    f"choose from {', '.join([*_PLAIN, *BACKBONES])}, or give a backbone's hub name, file or "
    "folder, or a function from images to features"
)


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
        features: "pixels", "hog", a frozen backbone, a user's function, or None for the images
            themselves. Several backbones and functions give their features side by side.
        bit_depth: of the training files that did not state theirs.
        crops: whether the samples were lesion crops.
        weights: each backbone's file or folder, or None to go by its name. In a saved model, a
            function's entry is the file of its stored answer.
        pooled: whether a backbone's last maps are averaged, or flattened.
        contrast: gain and offset of a linear change of intensities.
        compute_dtype: of a backbone's activations.
    """

    size: int
    features: str | FeatureFunction | Sequence[str | FeatureFunction] | None
    bit_depth: int | None = None
    crops: bool = False
    weights: str | Sequence[str | None] | None = None
    pooled: bool = True
    contrast: Sequence[float] | None = None
    compute_dtype: str = "float32"

    @property
    def sources(self) -> list[tuple[str | FeatureFunction, str | None]]:
        """Each backbone or function, with its file."""
        makers = [own for own in several(self.features) if own not in _PLAIN]
        return list(zip(makers, several(self.weights) or [None] * len(makers), strict=False))

    @property
    def backbones(self) -> dict[str, str | None]:
        """Each frozen backbone's name and file."""
        return {name: file for name, file in self.sources if isinstance(name, str)}

    @property
    def names(self) -> list[str]:
        """Of the backbones and functions."""
        return [own if isinstance(own, str) else name_of(own) for own, _ in self.sources]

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
        return np.hstack(
            [
                self._frozen(resized, own, file)
                if isinstance(own, str)
                else function_features(resized, own, file)
                for own, file in self.sources
            ]
        )

    def stored_in(self, folder: Path) -> "ImageInput":
        """Write what a saved model needs of each source, and give the files' names as `weights`."""
        files = []
        for number, (own, file) in enumerate(self.sources, start=1):
            if isinstance(own, str):
                is_short = own in BACKBONES and f"{own}.safetensors" not in files
                files.append(f"{own if is_short else f'backbone-{number}'}.safetensors")
                load_backbone(own, file).save(folder / files[-1])
            else:
                files.append(f"function-{number}.npy")
                save_answer(own, self.size, folder / files[-1])
        return replace(self, weights=files or None)

    def _frozen(self, images: ImageArray, name: str, file: str | None) -> np.ndarray:
        pretrained = load_backbone(name, file)
        if images.size < (smallest := pretrained.network.smallest_image):
            raise InputError(f"{name} needs an image_size of at least {smallest}.")
        frozen = FrozenBackbone(*pretrained, self.pooled, self.compute_dtype)
        kind = f"{pretrained.digest()} {self.pooled} {self.compute_dtype}"
        return cached_features(images, kind, frozen, frozen.images_at_once)


def are_image_features(value: Any) -> bool:
    """Whether a config's value has the form of `ImageInput.features`."""
    usable = [
        names_a_backbone(own) and own not in _PLAIN if isinstance(own, str) else callable(own)
        for own in several(value)
    ]
    return value in _PLAIN or (bool(usable) and all(usable))


def several(value: Any) -> tuple:
    """A config's value that may be missing, one item or several."""
    return tuple(value) if isinstance(value, tuple | list) else () if value is None else (value,)
