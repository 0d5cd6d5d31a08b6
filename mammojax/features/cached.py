"""Features that are computed once for each image, and kept on disk."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mammojax.data.images.collection import ImageArray
from mammojax.features.frozen import precision_settings
from mammojax.files import require_room
from mammojax.files.cache import cache_path, is_whole, load_array, save_array
from mammojax.progress import with_progress
from mammojax.training import hosts
from mammojax.training.batches import read_ahead


@dataclass(frozen=True)
class Contrasted(ImageArray):
    gain: float = 1.0
    offset: float = 0.0

    def __getitem__(self, rows: Any) -> "Contrasted":
        return replace(self, **vars(super().__getitem__(rows)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.clip(super().__array__(dtype) * self.gain + self.offset, 0, 1)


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
    if isinstance(images, Contrasted):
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
