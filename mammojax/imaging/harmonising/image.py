"""From an image of any kind to its harmonised view."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mammojax.errors import InputError
from mammojax.imaging.filters import checked_image, working_copy
from mammojax.imaging.harmonising import mammogram, ultrasound
from mammojax.imaging.harmonising.frame import (
    MAMMOGRAM,
    MODALITIES,
    OTHER,
    ULTRASOUND,
    Frame,
    Harmonised,
    Shape,
)
from mammojax.imaging.harmonising.shapes import bounds

SHAPES = {MAMMOGRAM: (504, 280), ULTRASOUND: (280, 280), OTHER: (280, 280)}

# An image with a shorter side than this shows too little to be cropped.
_SMALLEST = 48
# A crop is stretched to fill its view by at most this factor, and padded beyond it.
_MOST_STRETCH = 1.5
# A scan's least `grain`, and how much grain counts against a breast's `likeness`.
_LEAST_GRAIN, _GRAIN_WEIGHT = 1.35, 2.5


class _Layout(NamedTuple):
    """What the working copy shows. Without an `area`, the image is taken whole."""

    frame: Frame
    area: np.ndarray | None = None


def modality_of(image: ArrayLike) -> str:
    """ "mammogram", "ultrasound" or "other", by the tissue's grain and outline."""
    return _layout(checked_image(image), None).frame.modality


def harmonise(
    image: ArrayLike,
    shape: Shape | Mapping[str, Shape] = SHAPES,
    modality: str | None = None,
    pixel_aspect: float = 1.0,
    flipped: bool = False,
) -> Harmonised:
    """An image's view, which depends on no other image.

    A mammogram becomes a positive of the breast alone, with the chest wall on the left and an even
    contrast. An ultrasound scan is cropped to the scanned area and given an even gain, with
    pictograms and calipers painted over. Any other image, such as a crop, is only resized.

    Args:
        image: (height, width) in [0, 1].
        shape: the view's height and width, or those for each modality.
        modality: by default, `modality_of` the image.
        pixel_aspect: a pixel's height over its width.
        flipped: gives a second view: a mammogram upside down, and any other image mirrored.
    """
    if modality not in (None, *MODALITIES):
        raise InputError(f"The modality must be one of {', '.join(MODALITIES)}; got {modality!r}.")
    image = checked_image(image)
    frame, area = _layout(image, modality)
    is_mammogram = frame.modality == MAMMOGRAM
    shape = shape[frame.modality] if isinstance(shape, Mapping) else shape
    if flipped:
        frame = replace(frame, upside_down=True) if is_mammogram else replace(frame, mirrored=True)
    if area is None:
        return Harmonised(frame.into(image, shape).clip(0, 1), np.ones(shape, bool), frame)

    crop = mammogram.breast_bounds(area) if is_mammogram else bounds(area)
    frame = replace(frame, box=_box(crop, area.shape, image.shape, shape, pixel_aspect, frame))
    clean = image if is_mammogram else ultrasound.without_strokes(image)
    pixels, tissue = frame.into(clean, shape), frame.into(area, shape) > 0.5
    if not tissue.any():
        return Harmonised(pixels.clip(0, 1), ~tissue, frame)
    if is_mammogram:
        pixels = mammogram.even_contrast(1 - pixels if frame.inverted else pixels, tissue)
    else:
        covered = frame.into(ultrasound.pictograms(working_copy(image), area), shape) > 0.5
        covered &= (tissue & ~covered).any()
        pixels = ultrasound.even_gain(pixels, tissue, covered)
        tissue &= ~covered
    return Harmonised(pixels.clip(0, 1).astype(np.float32), tissue, frame)


def _layout(image: np.ndarray, modality: str | None) -> _Layout:
    small = working_copy(image)
    if modality == OTHER or min(*image.shape, *small.shape) < _SMALLEST:
        return _Layout(Frame(modality or OTHER))
    breast = None if modality == ULTRASOUND else mammogram.silhouette(small)
    if modality != MAMMOGRAM:
        area = ultrasound.scanned_area(small)
        grain = ultrasound.grain(small, area)
        if breast is None or breast.likeness < _GRAIN_WEIGHT * np.log(grain):
            is_scan = modality or grain > _LEAST_GRAIN
            return _Layout(Frame(ULTRASOUND), area) if is_scan else _Layout(Frame())
    if breast is None:
        return _Layout(Frame(modality or OTHER))
    frame = Frame(MAMMOGRAM, mirrored=breast.faces_left, inverted=breast.inverted)
    return _Layout(frame, breast.mask)


def _box(
    crop: tuple[slice, slice],
    working: tuple[int, ...],
    whole: tuple[int, ...],
    view: Shape,
    pixel_aspect: float,
    frame: Frame,
) -> tuple[float, float, float, float]:
    """The crop, widened or heightened until filling the view distorts it little enough."""
    top, bottom = crop[0].start / working[0], crop[0].stop / working[0]
    left, right = crop[1].start / working[1], crop[1].stop / working[1]
    height, width = bottom - top, right - left
    stretch = (height * whole[0] * pixel_aspect / view[0]) / (width * whole[1] / view[1])
    wider = width * max(0, stretch / _MOST_STRETCH - 1)
    taller = height * max(0, 1 / (stretch * _MOST_STRETCH) - 1)
    # The chest wall stays at the side, and a scan's skin at the top.
    before, above = (float(frame.mirrored), 0.5) if frame.modality == MAMMOGRAM else (0.5, 0.0)
    top, left = top - above * taller, left - before * wider
    return top, top + height + taller, left, left + width + wider
