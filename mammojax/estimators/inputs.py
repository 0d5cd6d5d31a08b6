"""The stateless side of a model: how samples become its estimator's `X`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mammojax.data.cache import cache_path, is_whole, load_array, save_array
from mammojax.data.features import Features, Schema
from mammojax.data.images import ImageArray, Images
from mammojax.errors import InputError
from mammojax.estimators.frozen import FrozenBackbone, precision_settings
from mammojax.files import require_room
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import load_weights, weights_digest
from mammojax.progress import with_progress
from mammojax.training import hosts
from mammojax.training.batches import read_ahead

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
            resized = _Contrasted(resized.digests, resized.gains, self.size, *self.contrast)
        if self.features is None:
            return resized
        if self.features == "pixels":
            return np.asarray(resized).reshape(len(resized), -1)
        if self.features == "hog":
            return cached_features(resized, "hog", _hog)
        return np.hstack([self._deep(resized, *item) for item in self.backbones.items()])

    def _deep(self, images: ImageArray, name: str, path: str | None) -> np.ndarray:
        backbone = BACKBONES[name].network
        if images.size < backbone.smallest_image:
            raise InputError(f"{name} needs an image_size of at least {backbone.smallest_image}.")
        weights = load_weights(name, path)
        frozen = FrozenBackbone(backbone, weights, self.pooled, self.compute_dtype)
        kind = f"{weights_digest(weights)} {self.pooled} {self.compute_dtype}"
        return cached_features(images, kind, frozen, frozen.images_at_once)


@dataclass(frozen=True)
class _Contrasted(ImageArray):
    gain: float = 1.0
    offset: float = 0.0

    def __getitem__(self, rows: Any) -> "_Contrasted":
        return replace(self, **vars(super().__getitem__(rows)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.clip(super().__array__(dtype) * self.gain + self.offset, 0, 1)


def several(value: Any) -> tuple:
    """A config's value that may be missing, one item or several."""
    return tuple(value) if isinstance(value, tuple | list) else () if value is None else (value,)


def cached_features(
    images: ImageArray, kind: str, compute: Callable[[np.ndarray], np.ndarray], at_once: int = 32
) -> np.ndarray:
    """One vector for each image, computed once for each distinct image and `kind`."""
    paths = cached_files(images, kind, compute, at_once, np.float32)
    return np.stack([load_array(path) for path in paths])


def cached_files(
    images: ImageArray,
    kind: str,
    compute: Callable[[np.ndarray], np.ndarray],
    at_once: int,
    dtype: type | None = None,
) -> list[Path]:
    """The same, as one `.npy` file for each image. Several hosts share the work.

    `kind` names the settings and the weights. The code of `compute`'s module counts by itself, and
    so does the precision, which differs between kinds of device.
    """
    kind += f" {images.size} {jax.local_devices()[0].device_kind} {precision_settings()}"
    if isinstance(images, _Contrasted):
        kind += f" {images.gain} {images.offset}"
    code = __name__, compute.__module__
    paths = [
        cache_path(
            digest, hashlib.sha256(f"{kind} {gain}".encode()).hexdigest()[:16] + ".npy", code
        )
        for digest, gain in zip(images.digests, images.gains, strict=True)
    ]
    distinct = np.array(list({path: row for row, path in enumerate(paths)}.values()))
    missing = distinct[hosts.anywhere(np.array([not is_whole(paths[row]) for row in distinct]))]
    at_once *= jax.process_count()
    parts = [missing[start : start + at_once] for start in range(0, len(missing), at_once)]
    batches = read_ahead(
        images, lambda n: np.asarray(images[hosts.own_share(parts[n])]), len(parts)
    )
    for rows, batch in zip(
        with_progress(parts, len(parts), "Computing features"), batches, strict=True
    ):
        vectors = hosts.joined_shares(np.asarray(compute(batch), dtype), len(rows))
        if rows is parts[0]:
            require_room(paths[0].parents[2], len(missing) * vectors[0].nbytes, "the features")
        for row, vector in zip(rows, vectors, strict=True):
            save_array(paths[row], vector)
    return paths


def _hog(images: np.ndarray) -> np.ndarray:
    """Dalal and Triggs's histograms: nine directions in cells of 8 pixels, in blocks of 2 x 2."""
    from skimage.feature import hog  # Slow to import.

    return np.stack([hog(image, cells_per_block=(2, 2)) for image in images])
