"""A user's own function from images to features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError, first_line
from mammojax.features.cached import cached_features
from mammojax.files.user_code import name_of, source_digest

# Float32 (images, size, size) in [0, 1] -> (images, features).
FeatureFunction = Callable[[np.ndarray], Any]

# Of the features' norm. Devices, batch sizes and half precision differ by less.
_TOLERANCE = 0.02


def function_features(
    images: ImageArray, function: FeatureFunction, answer: str | None = None
) -> np.ndarray:
    """(images, features), computed once for each image and each state of the function.

    Args:
        answer: the file that `save_answer` wrote when a model was trained with the function.
    """
    if answer and not _agree(np.load(answer), _answer(function, images.size)):
        raise InputError(
            f"{Path(answer).parent}: {name_of(function)} gives other features than when this "
            "model was trained. Use the function, and any weights, as they were then."
        )
    widths: list[int] = []

    def compute(batch: np.ndarray) -> np.ndarray:
        features = _apply(function, batch)
        if not widths and len(batch) > 1 and not _agree(features[:1], _apply(function, batch[:1])):
            raise InputError(
                f"{name_of(function)}: an image's features must depend on that image alone, but "
                "they change with its batch or by chance. Is a model in training mode?"
            )
        widths.append(features.shape[1])
        if widths[-1] != widths[0]:
            raise InputError(f"{name_of(function)}: gave {widths[0]} features, then {widths[-1]}.")
        return features

    return cached_features(images, f"function {function_digest(function)}", compute)


def function_digest(function: FeatureFunction) -> str:
    return source_digest(function)


def save_answer(function: FeatureFunction, size: int, path: Path) -> None:
    """Write the features of a synthetic image, by which a saved model knows its function."""
    np.save(path, _answer(function, size))


def _answer(function: FeatureFunction, size: int) -> np.ndarray:
    # The legacy generator, whose streams NumPy never changes.
    random = np.random.RandomState(0)
    blobs, noise = (random.rand(side, side).astype(np.float32) for side in (5, size))
    return _apply(function, np.clip(0.8 * resize(blobs, size, size) + 0.2 * noise, 0, 1)[None])


def _apply(function: FeatureFunction, images: np.ndarray) -> np.ndarray:
    name = name_of(function)
    try:
        # A copy, which the function may overwrite.
        features = np.asarray(function(images.astype(np.float32)), np.float32)
    except Exception as error:  # The user's code may raise anything.
        raise InputError(
            f"{name}: failed on images of shape {images.shape}, with {type(error).__name__}: "
            f"{first_line(error)}"
        ) from error
    if features.ndim < 2 or len(features) != len(images) or not features.size:
        raise InputError(
            f"{name}: must give (images, features), but gave shape {features.shape} for images of "
            f"shape {images.shape}."
        )
    if not np.isfinite(features).all():
        raise InputError(f"{name}: gave features that are NaN or infinite.")
    return features.reshape(len(images), -1)


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and bool(np.linalg.norm(a - b) <= _TOLERANCE * np.linalg.norm(a))
