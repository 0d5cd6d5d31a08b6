"""A user's own function from images to features."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError, first_line
from mammojax.features.cached import cached_features
from mammojax.files import file_digest
from mammojax.files.user_code import host_array, name_of, source_digest, source_parts

# Float32 (images, size, size) in [0, 1] -> (images, features).
FeatureFunction = Callable[[np.ndarray], Any]

# Of the features' norm. Devices, batch sizes and half precision differ by less.
_TOLERANCE = 0.02
# A function may write to such a file, which is then none of its inputs.
_LOG_SUFFIXES = ("", ".log", ".txt")
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".onnx")
# A function may change its own state, as by loading its model on the first call. This leads from
# its digest after that to the one before.
_EARLIER_DIGESTS: dict[str, str] = {}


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
    digest, widths = function_digest(function), list[int]()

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

    features = cached_features(images, f"function {digest}", compute)
    if widths:
        _EARLIER_DIGESTS[function_digest(function)] = digest
    return features


def function_digest(function: FeatureFunction) -> str:
    """Of its code and the values that it reaches, and of the files and variables that it names."""
    digest, texts = hashlib.sha256(), set()
    for part in source_parts(function, all_globals=True):
        digest.update(part if isinstance(part, bytes) else f"{part!r}\0".encode())
        if isinstance(part, str | Path):
            texts.add(str(part))
    variables = texts & os.environ.keys() if texts & {"environ", "getenv"} else ()
    settings = {name: os.environ[name] for name in sorted(variables)}
    files = sorted(map(file_digest, set(_named_files(texts | {*settings.values()}))))
    # A path counts by its content.
    outside = files, {name: value for name, value in settings.items() if os.sep not in value}
    own = source_digest([digest.digest(), outside])
    return _EARLIER_DIGESTS.get(own, own)


def _named_files(texts: set[str]) -> Iterator[Path]:
    """Files, and weights in folders, that these texts name alone or in pairs."""
    named = list(_existing(Path(), texts))
    folders = {path if path.is_dir() else path.parent for path in named}
    names = {text.lstrip("/") for text in texts}
    for path in [*named, *(own for folder in folders for own in _existing(folder, names))]:
        if path.is_dir():
            yield from (own for own in path.glob("*") if _is_weights(own))
        elif path.suffix not in _LOG_SUFFIXES:
            yield path


def _is_weights(path: Path) -> bool:
    return path.suffix in _WEIGHT_SUFFIXES and path.is_file()


def _existing(folder: Path, texts: set[str]) -> Iterator[Path]:
    for text in texts:
        with suppress(OSError, RuntimeError):  # Most text is no path.
            path = folder / Path(text).expanduser()
            if path.name not in ("", "..") and (path.is_file() or path.is_dir()):
                yield path.resolve()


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
        features = host_array(function(images.astype(np.float32))).astype(np.float32)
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
