"""Features that are computed once for each image, and kept on disk."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mammojax.data.images.collection import ImageArray
from mammojax.features.frozen import precision_settings
from mammojax.files import require_room
from mammojax.files.cache import cache_path, is_whole, load_array, map_array, save_array
from mammojax.progress import with_progress
from mammojax.training import hosts
from mammojax.training.batches import read_ahead

# So few images are computed sooner than a backbone's weights are digested to look them up.
FEW_IMAGES = 2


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
    """The same, as one `.npy` file for each image.

    `kind` names the settings and the weights. The code of `compute`'s module counts by itself.
    """
    paths = entry_paths(images, [f"{kind} {images.size}"] * len(images), compute.__module__)
    fill_entries(paths, images, np.asarray, lambda own: np.asarray(compute(own), dtype), at_once)
    return paths


def entry_paths(images: ImageArray, kinds: list[str], module: str) -> list[Path]:
    """They also depend on the precision, which differs between kinds of device."""
    device = f"{jax.local_devices()[0].device_kind} {precision_settings()}"
    contrast = (images.gain, images.offset) if isinstance(images, Contrasted) else None
    names = (
        hashlib.sha256(f"{kind} {device} {gain} {contrast}".encode()).hexdigest()[:16] + ".npy"
        for kind, gain in zip(kinds, images.gains, strict=True)
    )
    code = __name__, module
    return [cache_path(*own, code) for own in zip(images.digests, names, strict=True)]


def fill_entries[T](
    paths: list[Path],
    images: ImageArray,
    load: Callable[[ImageArray], T],
    compute: Callable[[T], np.ndarray],
    at_once: int,
    stored: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> None:
    """Save `stored(row)` of `compute(load(images))` where it is missing. Hosts share the work."""
    distinct = np.array(list({path: row for row, path in enumerate(paths)}.values()))
    missing = distinct[hosts.anywhere(np.array([not is_whole(paths[row]) for row in distinct]))]
    at_once *= jax.process_count()
    parts = [missing[start : start + at_once] for start in range(0, len(missing), at_once)]
    batches = read_ahead(images, lambda n: load(images[hosts.own_share(parts[n])]), len(parts))
    for rows, batch in zip(
        with_progress(parts, len(parts), "Computing features"), batches, strict=True
    ):
        results = hosts.joined_shares(compute(batch), len(rows))
        if rows is parts[0]:
            size = len(missing) * stored(results[0]).nbytes
            require_room(paths[0].parents[2], size, "the features")
        for row, result in zip(rows, results, strict=True):
            save_array(paths[row], stored(result))


class OnDisk(Sequence):
    """Entries that are read when they are asked for."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:  # type: ignore[override]
        return map_array(self.paths[row])
