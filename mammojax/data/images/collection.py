"""A set of images, decoded and resized once into the disk cache.

A small record, filed under a source's stamp, gives the digest of its pixels. Each resized view is
filed under that digest, so a changed file is decoded again and identical images share their views.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np

from mammojax.data.images.picture import Origin, depth_gain
from mammojax.data.images.sources import DeeperSource, Source
from mammojax.data.inputs import Inputs
from mammojax.errors import InputError
from mammojax.files.cache import (
    cache_path,
    is_whole,
    load_array,
    read_entry,
    save_array,
    save_entry,
)
from mammojax.parallel import in_parallel

THUMBNAIL_SIZE = 256
_PROFILE_SIZE = 128


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageInfo(Origin):
    """What is known of a decoded image. `bits`, `guessed_depth` and `colour` are `Picture`'s.

    Attributes:
        digest: of the pixels.
        has_hot_pixels: whether some lay beyond the guessed depth, and were made white.
    """

    digest: str
    height: int
    width: int
    bits: int
    guessed_depth: int | None
    colour: float
    is_blank: bool
    has_hot_pixels: bool


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    shrinks = height * width < pixels.size
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


def thumbnail(info: ImageInfo) -> np.ndarray:
    """uint8, contrast stretched, in the image's proportions and at most `THUMBNAIL_SIZE` a side."""
    return load_array(cache_path(info.digest, "thumbnail.npy"))


def survey(sources: Sequence[Source], sizes: Sequence[int] = ()) -> list[ImageInfo | str]:
    """Cache each image's thumbnail and its views at `sizes`. A failure gives its message."""

    def attempt(source: Source) -> ImageInfo | str:
        try:
            return _prepare(source, sizes)
        except InputError as error:
            return f"{source}: {error}"

    return list(in_parallel(attempt, sources, "Reading images"))


def require_readable(results: Sequence[ImageInfo | str]) -> list[ImageInfo]:
    if failures := [result for result in results if isinstance(result, str)]:
        lines = "\n  ".join(failures)
        raise InputError(f"{len(failures)} image(s) cannot be read. Replace or remove:\n  {lines}")
    return [result for result in results if isinstance(result, ImageInfo)]


def _prepare(source: Source, sizes: Sequence[int]) -> ImageInfo:
    try:
        stamp = source.stamp()
    except OSError as error:
        raise InputError(error.strerror) from error
    record = cache_path(hashlib.sha256(os.fsencode(stamp)).hexdigest(), "info.json")
    views = ["thumbnail", *sizes]
    if known := read_entry(record):
        info = ImageInfo(**json.loads(known))
        if all(is_whole(cache_path(info.digest, f"{view}.npy")) for view in views):
            return info

    picture = source.decode()
    darkest, brightest = picture.pixels.min(), picture.pixels.max()
    pixels = np.minimum(picture.pixels, 1) if brightest > 1 else picture.pixels
    height, width = pixels.shape
    digest = hashlib.sha256(f"{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    info = ImageInfo(
        digest=digest.hexdigest(),
        height=height,
        width=width,
        bits=picture.bits,
        guessed_depth=picture.guessed_depth,
        colour=picture.colour,
        is_blank=bool(brightest - darkest < 0.01),
        has_hot_pixels=bool(brightest > 1),
        **asdict(picture.origin),
    )
    for size in sizes:
        view = np.rint(resize(pixels, size, size) * 65535).astype(np.uint16)
        save_array(cache_path(info.digest, f"{size}.npy"), view)
    scale = min(1, THUMBNAIL_SIZE / max(height, width))
    small = resize(pixels, max(1, round(height * scale)), max(1, round(width * scale)))
    stretched = (small - small.min()) * (255 / max(np.ptp(small), 0.01))
    save_array(cache_path(info.digest, "thumbnail.npy"), np.rint(stretched).astype(np.uint8))
    save_entry(record, json.dumps(asdict(info)).encode())
    return info


@dataclass(frozen=True, slots=True)
class Original:
    """An image at its own size, for what crops before it resizes."""

    source: Source
    info: ImageInfo


@dataclass(frozen=True)
class ImageArray:
    """Acts as a float32 (samples, size, size) array whose rows stay on disk.

    Indexing gives another such array; `numpy.asarray` reads it.
    """

    digests: np.ndarray
    gains: np.ndarray
    size: int
    originals: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.digests), self.size, self.size

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: Any) -> "ImageArray":
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for `[rows, ...]`.
        digests, gains = np.atleast_1d(self.digests[rows]), np.atleast_1d(self.gains[rows])
        originals = None if self.originals is None else np.atleast_1d(self.originals[rows])
        return ImageArray(digests, gains, self.size, originals=originals)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        images = np.empty(self.shape, np.float32)
        for image, digest, gain in zip(images, self.digests, self.gains, strict=True):
            np.multiply(load_array(cache_path(digest, f"{self.size}.npy")), gain, out=image)
        return np.minimum(images, 1, out=images).astype(dtype or np.float32, copy=False)


@dataclass(frozen=True)
class Images(Inputs):
    """Readable images, and the one bit depth of those that do not state theirs.

    Without a `depth`, each of those keeps its own guess.
    """

    sources: list[Source]
    infos: list[ImageInfo]
    depth: int | None

    has_images = True

    @classmethod
    def of(cls, sources: list[Source], infos: list[ImageInfo]) -> "Images":
        return cls(
            sources, infos, max((info.guessed_depth or 0 for info in infos), default=0) or None
        )

    def __len__(self) -> int:
        return len(self.infos)

    def rows(self, rows: np.ndarray) -> Self:
        sources, infos = [self.sources[row] for row in rows], [self.infos[row] for row in rows]
        return replace(self, sources=sources, infos=infos)

    def as_images(self, source: object = "", user: str = "") -> Self:
        return self

    def profile(self, rows: np.ndarray, image_size: int | None) -> np.ndarray:
        images = self.rows(rows).resized(image_size or _PROFILE_SIZE)
        return np.array([_statistics(np.asarray(images[row])[0]) for row in range(len(images))])

    def digest(self) -> str:
        content = [(info.digest, info.guessed_depth) for info in self.infos]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def resized(self, size: int) -> ImageArray:
        """Every image stretched to a square."""
        # At the data set's depth, what passed for a hot pixel may be in range.
        sources = [
            DeeperSource(source, self.depth) if info.has_hot_pixels and self.depth else source
            for source, info in zip(self.sources, self.infos, strict=True)
        ]
        infos = require_readable(survey(sources, [size]))
        gains = [depth_gain(info.guessed_depth, self.depth) for info in infos]
        digests = np.array([info.digest for info in infos], object)
        originals = np.array(list(map(Original, sources, infos)), object)
        return ImageArray(digests, np.array(gains, np.float32) / 65535, size, originals=originals)


def _statistics(image: np.ndarray) -> np.ndarray:
    """Brightness, layout and texture: what a change of modality, device or processing alters."""
    side = min(len(image), _PROFILE_SIZE)
    image = level = resize(image, side, side)
    strengths = []
    for _ in range(4):
        strengths += [
            np.abs(np.diff(level, 2 if len(level) > 2 else 1, axis)).mean() for axis in (0, 1)
        ]
        level = cv2.pyrDown(level)
    quantiles = np.quantile(image, [0.02, 0.25, 0.5, 0.75, 0.98])
    return np.concatenate([quantiles, resize(image, 3, 3).ravel(), np.log(np.add(strengths, 1e-4))])
