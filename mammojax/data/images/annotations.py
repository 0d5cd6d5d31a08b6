"""Where the lesions of an image are. Kept beside a data set's inputs, never in them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from mammojax.data.images.collection import resize
from mammojax.data.images.sources import Source
from mammojax.errors import InputError

_MOST_SHADES = 5


class Circle(NamedTuple):
    """In the image's pixels, from its top left corner."""

    x: float
    y: float
    radius: float


class Box(NamedTuple):
    """In the pixels of an image of `width` and `height`; where those are 0, in the image's own."""

    left: float
    top: float
    right: float
    bottom: float
    width: float = 0
    height: float = 0


@dataclass(frozen=True, slots=True)
class Annotation:
    """Lesions as circles, boxes or mask files.

    Attributes:
        masks: files that hold masks.
        maybe_masks: files of which only some do; their content tells.
    """

    circles: tuple[Circle, ...] = ()
    masks: tuple[Source, ...] = ()
    maybe_masks: tuple[Source, ...] = ()
    boxes: tuple[Box, ...] = ()

    def mask(self, height: int, width: int) -> np.ndarray:
        """All lesions as one boolean mask, given the image's own size."""
        merged = np.zeros((height, width), np.uint8)
        for x, y, radius in self.circles:
            cv2.circle(merged, (round(x), round(y)), round(radius), 1, thickness=cv2.FILLED)
        for box in self.boxes:
            across, down = width / (box.width or width), height / (box.height or height)
            left, right = (max(0, round(x * across)) for x in (box.left, box.right))
            top, bottom = (max(0, round(y * down)) for y in (box.top, box.bottom))
            merged[top:bottom, left:right] = 1
        for source in self.masks + self.maybe_masks:
            pixels = source.decode().pixels
            if source in self.masks or looks_like_mask(pixels):
                merged |= resize(_marked(pixels), height, width) > 0.5
        return merged > 0


@dataclass(frozen=True, slots=True)
class Lesions:
    """An annotation and the size of its image, as an estimator's `fit` gets them."""

    annotation: Annotation
    height: int
    width: int

    def mask(self, size: int) -> np.ndarray:
        """The lesions on the image stretched to a square."""
        whole = self.annotation.mask(self.height, self.width)
        return resize(whole.astype(np.float32), size, size) > 0.5


def lesion_mask(lesions: Any, size: int) -> np.ndarray:
    """One image's `Lesions` or mask, on the image stretched to a square."""
    if isinstance(lesions, Lesions):
        return lesions.mask(size)
    if np.ndim(lesions) != 2:
        raise InputError("Each of `lesions` must be a (height, width) mask, a Lesions or None.")
    return resize((np.asarray(lesions) > 0).astype(np.float32), size, size) > 0.5


def looks_like_mask(pixels: np.ndarray) -> bool:
    """Whether the picture is a few flat areas, in any colours. Tissue has many shades."""
    grey = _levels(pixels)
    # A JPEG or a resize leaves some grey along the edges.
    spread = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    flat = grey[spread < 20]
    if len(flat) < grey.size / 2:
        return False
    counts = np.bincount(flat.clip(16, 239), minlength=256)  # A JPEG's ripples, too.
    areas = []
    for _ in range(_MOST_SHADES):
        near = slice(max(0, counts.argmax() - 3), counts.argmax() + 4)
        areas.append(counts[near].sum())
        counts[near] = 0
    # A small breast is mostly background too, but the rest of it has no few shades.
    return bool(counts.sum() <= 0.05 * (len(flat) - areas[0]) + 0.001 * grey.size)


def _levels(pixels: np.ndarray) -> np.ndarray:
    """uint8, from the darkest pixel to the brightest."""
    return cv2.normalize(pixels, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _marked(pixels: np.ndarray) -> np.ndarray:
    """1 where a mask differs from its background, whatever colours or codes it has."""
    grey = _levels(pixels)
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    # A lesion may reach the border, but does not run all around it.
    if np.mean(border > 230) > 0.9:
        grey = 255 - grey
    flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 8
    shades = np.flatnonzero(np.bincount(grey[flat], minlength=256)[16:] >= 4) + 16
    return (grey > shades.min(initial=255) / 2).astype(np.float32)
