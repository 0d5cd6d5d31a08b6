"""An ultrasound scan's area, grain and gain. Lengths are in pixels of the working copy."""

import cv2
import numpy as np

from mammojax.imaging.filters import blurred, depth
from mammojax.imaging.harmonising.shapes import (
    GREY_LEVEL,
    bounds,
    local_mean,
    opened,
    spread,
    toned,
)

# Lettering, rulers and grey bars are thinner than this.
_THINNEST_TISSUE = 11
# A shadow may part the echoes. A part counts if it has this share of the largest.
_SMALLEST_PART = 0.2
# There is a margin if this share of the edge has one grey.
_PLAIN_EDGE = 0.4
# As a share of the mean grey.
_FAINTEST_SPECKLE = 0.025
# A step in grey from one pixel to the next.
_STEEP = 0.22
_QUANTILES, _MEDIAN = (0.002, 0.998), 0.33


def scanned_area(small: np.ndarray) -> np.ndarray:
    """The convex hull of the echoes: a rectangle, trapezoid or sector. All, if there are none."""
    plain = opened(spread(small) < GREY_LEVEL / 2, 3)
    # Lettering and noise leave a margin less than plain, but it keeps its grey.
    edge = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    at_margin = abs(small - np.median(edge)) < 1.5 * GREY_LEVEL
    if np.mean(abs(edge - np.median(edge)) < 1.5 * GREY_LEVEL) > _PLAIN_EDGE:
        plain |= opened(at_margin, 3)
    plain = cv2.dilate(plain.view(np.uint8), np.ones((3, 3))).view(bool)
    echoes = opened((small > GREY_LEVEL) & ~plain, _THINNEST_TISSUE)
    count, parts, statistics, _ = cv2.connectedComponentsWithStats(echoes.view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    if areas.max() < 0.03 * small.size:
        return np.ones(small.shape, bool)
    kept = (areas >= _SMALLEST_PART * areas.max())[parts.astype(np.intp)].view(np.uint8)
    outlines, _ = cv2.findContours(kept, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    area = cv2.fillConvexPoly(kept, cv2.convexHull(np.vstack(outlines)), 1).view(bool)
    # A rectangle may lack a corner, under a pictogram or in a shadow.
    area[bounds(area)] |= area[bounds(area)].mean() > 0.93
    return area


def pictograms(small: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Boxes at the area's edge that are painted in plain greys, which no echo is."""
    painted = (spread(small, 2) < GREY_LEVEL / 2) & (small > 0.2) & (small < 0.9)
    painted = opened(painted, 3)
    count, parts = cv2.connectedComponents(cv2.dilate(painted.view(np.uint8), np.ones((17, 17))))
    found, inside = np.zeros(small.shape, bool), depth(area)
    for part in range(1, count):
        box = bounds(parts == part)
        at_edge, is_small = inside[box].min() < 8, found[box].size < 0.06 * area.sum()
        found[box] |= at_edge and is_small and painted[box].sum() > 30
    return found


def without_strokes(image: np.ndarray) -> np.ndarray:
    """Calipers and lettering painted over. At full size, they are sharper than any echo."""
    side = max(image.shape) // 300 * 2 + 3
    rise = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))
    # An echo is blurred across the beam, so only a drawn stroke has steep sides.
    steep = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((1, 2), np.uint8)) > _STEEP
    near = cv2.dilate((steep & (rise > _STEEP)).view(np.uint8), np.ones((3 * side,) * 2)).view(bool)
    strokes = cv2.dilate((near & (rise > _STEEP / 2)).view(np.uint8), np.ones((3, 3))).view(bool)
    return np.where(strokes, cv2.blur(image - rise, (side, side)), image)


def grain(small: np.ndarray, area: np.ndarray) -> float:
    """How much faster the grey changes down the image than across it.

    Speckle and layers of tissue lie across the beam; a mammogram's texture has no direction.
    It is 1 for an image without speckle.
    """
    smooth = blurred(small, 0.6)
    inner = (depth(area) > 4) & (spread(small) > GREY_LEVEL)
    speckle = abs(smooth - blurred(small, 3))[inner]
    if len(speckle) < 100 or speckle.mean() < _FAINTEST_SPECKLE * small[inner].mean():
        return 1.0
    down, across = (
        np.sqrt(abs(cv2.Sobel(smooth, cv2.CV_32F, *order)[inner])).mean() + 1e-6
        for order in ((0, 2), (2, 0))
    )
    return float(down / across) ** 2


def even_gain(pixels: np.ndarray, area: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Greys that depend little on the gain, on black, with `covered` pixels painted over."""
    tissue = area & ~covered
    if covered.any():
        pixels = np.where(covered, local_mean(pixels, tissue, max(pixels.shape) // 8 | 1), pixels)
    return toned(pixels, pixels[tissue][::3], _QUANTILES, _MEDIAN) * area
