"""A mammogram's polarity, breast and contrast. Lengths are in pixels of the working copy."""

from typing import NamedTuple

import cv2
import numpy as np

from mammojax.imaging.filters import blurred, depth, dilated
from mammojax.imaging.harmonising.shapes import GREY_LEVEL, bounds, local_mean, spread, toned

# The skin lies at this share of the way from the background's grey to the breast's.
_SKIN = 0.15
# A background is plain in at least this share.
_PLAIN_GROUND = 0.25
# Lettering, tape and film edges are less than twice this thick.
_NECK = 7
# The share of the slow changes in grey, which follow the breast's thickness, that is removed.
_FLATTENING = 0.6
_QUANTILES, _MEDIAN, _FLOOR = (0.005, 0.9995), 0.33, 0.06


class Silhouette(NamedTuple):
    """The thickest object before a plain background.

    Attributes:
        faces_left: whether the chest wall is on the right.
        likeness: how like a breast's it is, as log-odds before the grain is taken into account.
    """

    mask: np.ndarray
    inverted: bool
    faces_left: bool
    likeness: float


def silhouette(small: np.ndarray) -> Silhouette | None:
    """None if there is no background, as in a crop."""
    exposed = _without_padding(small)
    image = blurred(small[exposed], 0.8)
    darkest, brightest = np.quantile(image[::2, ::2], [0.02, 0.98])
    if min(image.shape) < 2 * _NECK or brightest - darkest < 4 * GREY_LEVEL:
        return None
    image = (image - np.float32(darkest)) / np.float32(brightest - darkest)
    plain = spread(image) < 0.04
    inverted = _is_negative(image[::2, ::2], plain[::2, ::2])
    image = 1 - image if inverted else image
    background = image[plain & (image < 0.15)]
    if len(background) < 0.01 * image.size:
        return None
    level = np.median(background)
    breast = _thickest(image > level + _SKIN * (np.median(image[image > level + 0.1]) - level))
    mask = np.zeros(small.shape, bool)
    mask[exposed] = breast
    # Tissue fills the side of the chest wall, and thins out towards the nipple.
    columns = (np.sqrt(image.clip(0, 1)) * breast)[bounds(breast)].mean(axis=0)
    end = len(columns) // 6 or 1
    lean = float((columns[-end:].mean() - columns[:end].mean()) / columns.max())
    ground = spread(blurred(small, 0.8))[~mask] < 0.012 * (brightest - darkest)
    if not ground.size or ground.mean() < _PLAIN_GROUND:
        return None
    return Silhouette(mask, inverted, lean > 0, _likeness(breast, abs(lean), ground.mean()))


def _likeness(mask: np.ndarray, lean: float, plain_ground: float) -> float:
    """A breast leans on one side, has a smooth outline, and unlike a scan is narrow at the top.

    The weights are those of a logistic regression on public images and distorted copies, rounded.
    """
    outline = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][
        0
    ]
    length, shortest = (cv2.arcLength(own, True) + 1 for own in (outline, cv2.convexHull(outline)))
    roughness = np.log(max(length / shortest - 1, 0.03))
    box = mask[bounds(mask)]
    top = box[: len(box) // 8 or 1].mean()
    # A sector is as smooth, and as narrow at the top, but it is symmetric.
    return float(7.5 * (lean + plain_ground - 1) - roughness - 3.5 * top - 3 * (lean < 0.12))


def _is_negative(image: np.ndarray, plain: np.ndarray) -> bool:
    """Of the bright and the dark part, the breast is the more convex, central and textured."""

    def likeness(part: np.ndarray) -> float:
        body = _thickest(part)
        hull = cv2.convexHull(cv2.findNonZero(body.view(np.uint8)))
        convexity = min(1, body.sum() / (cv2.contourArea(hull) + 1))
        middle = body[tuple(slice(side // 3, -side // 3) for side in body.shape)].mean()
        return float(convexity + middle / 2 - plain[part].mean())

    levels = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    bright = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1].view(bool)
    if bright.all() or not bright.any():
        return False
    down, across = (np.linspace(-1, 1, side) ** 2 for side in image.shape)
    outer = plain * (down[:, None] + across)
    plain_white, plain_black = (np.mean(outer * end) for end in (image > 0.97, image < 0.03))
    return bool(likeness(~bright) + 3 * plain_white > likeness(bright) + 3 * plain_black)


def _without_padding(small: np.ndarray) -> tuple[slice, slice]:
    """Inside the rows and columns of one grey, which need not be the background's."""
    box: tuple[slice, slice] = np.s_[0 : len(small), 0 : small.shape[1]]
    for axis in (0, 1, 0):
        varied = np.flatnonzero(np.ptp(small[box], axis=axis) > 3 * GREY_LEVEL)
        if len(varied):
            start = box[1 - axis].start
            kept = slice(start + varied[0], start + varied[-1] + 1)
            box = (kept, box[1]) if axis else (box[0], kept)
    return box


def _thickest(mask: np.ndarray) -> np.ndarray:
    """The object that holds the largest disc, filled, without what hangs on it by a neck."""
    inside = depth(mask)
    neck = min(_NECK, inside.max() / 3)
    _, parts = cv2.connectedComponents((inside > neck).astype(np.uint8))
    body = mask & dilated(parts == parts.flat[inside.argmax()], 1.5 * neck + 1)
    outlines, _ = cv2.findContours(body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(outlines, key=cv2.contourArea)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), [outline], 0, 1, cv2.FILLED).view(bool)


def breast_bounds(mask: np.ndarray) -> tuple[slice, slice]:
    """The breast's box, without the strips of chest and abdomen above and below it."""
    widths = mask.sum(axis=1, keepdims=True)
    return bounds(mask & (widths > 0.2 * widths.max()))


def even_contrast(pixels: np.ndarray, breast: np.ndarray) -> np.ndarray:
    """Greys that depend on neither the window nor the breast's thickness, on black."""
    inside = depth(breast)
    core = inside > 0.12 * inside.max()
    pixels = pixels - _FLATTENING * local_mean(pixels, breast, max(pixels.shape) // 7 | 1)
    tones = toned(pixels, pixels[core][::3], _QUANTILES, _MEDIAN)
    return (_FLOOR + (1 - _FLOOR) * tones) * blurred(breast.astype(np.float32), 1)
