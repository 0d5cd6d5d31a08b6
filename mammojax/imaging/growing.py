"""Seeds at maxima of gradient convergence, and regions grown from them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mammojax.imaging.filters import blurred, depth, gradient, rim

# In multiples of a seed's radius: how near another may lie, and how far its region may reach.
_SEPARATION, _REACH = 1.0, 2.0
# A region covers at least this share of its seed's disc.
_SMALLEST = 0.25
_RING = 4.5
_WEAKEST_CONVERGENCE = 0.3
_RUNGS_BETWEEN_CENTRES = 8


class Seed(NamedTuple):
    """`convergence` is 1 where all gradients around the seed point at it, and 0 on a slope."""

    row: int
    column: int
    radius: float
    convergence: float


def find_seeds(
    image: np.ndarray, tissue: np.ndarray, radii: Sequence[float], most: int
) -> list[Seed]:
    """The centres of round bright patches, best first, however faint they are.

    Args:
        image: (height, width), float32.
        tissue: (height, width), where to look.
        radii: sizes of patch to try, in pixels.
    """
    inside = depth(tissue)
    weights = (inside > 2).astype(np.float32)
    responses = np.stack([_convergence(image, weights, radius) for radius in radii])
    best = np.where(inside > 5, responses.max(axis=0), 0)
    peaks = np.argwhere((best == cv2.dilate(best, np.ones((3, 3)))) & (best > _WEAKEST_CONVERGENCE))
    seeds: list[Seed] = []
    for row, column in peaks[np.argsort(-best[tuple(peaks.T)], kind="stable")].tolist():
        radius = radii[int(responses[:, row, column].argmax())]
        if len(seeds) == most:
            break
        if all(
            np.hypot(row - seed.row, column - seed.column) > _SEPARATION * max(radius, seed.radius)
            for seed in seeds
        ):
            seeds.append(Seed(row, column, radius, float(best[row, column])))
    return seeds


def _convergence(image: np.ndarray, weights: np.ndarray, radius: float) -> np.ndarray:
    """The mean cosine between the gradients on a ring and the direction to its centre.

    The image shrinks to fit the ring, so that large rings cost least.
    """
    size = [max(1, round(side * _RING / radius)) for side in image.shape[::-1]]
    total, weights = (
        cv2.resize(part, size, interpolation=cv2.INTER_AREA) for part in (image * weights, weights)
    )
    across, down = gradient(blurred(total, 1) / (blurred(weights, 1) + 1e-4))
    # The floor keeps rounding errors in a flat area from counting as directions.
    scale = weights / (cv2.magnitude(across, down) + 1e-4)
    rows, columns = np.mgrid[(slice(-int(2 * _RING), int(2 * _RING) + 1),) * 2]
    distance = np.hypot(rows, columns)
    ring = np.exp(-0.5 * np.square(3 * (distance / _RING - 1)))
    kernel = (-ring * columns / (ring.sum() * np.maximum(distance, 1))).astype(np.float32)
    response = sum(
        cv2.filter2D(part * scale, -1, towards, borderType=cv2.BORDER_CONSTANT)
        for part, towards in ((across, kernel), (down, kernel.T))
    )
    return cv2.resize(np.asarray(response), image.shape[::-1], interpolation=cv2.INTER_CUBIC)


def threshold_ladder(centres: np.ndarray, brightest: float) -> np.ndarray:
    """Descending intensity thresholds, in equal steps from each cluster's centre to the next."""
    stops = np.append(centres, brightest)
    rungs = np.arange(len(centres) * _RUNGS_BETWEEN_CENTRES) / _RUNGS_BETWEEN_CENTRES
    return np.interp(rungs, np.arange(len(stops)), stops)[::-1]


def grow_region(
    image: np.ndarray, tissue: np.ndarray, seed: Seed, thresholds: np.ndarray
) -> np.ndarray:
    """Grow from `seed` down descending `thresholds`, and keep the stage with the sharpest border.

    A stage holds the pixels above its threshold that connect to the seed, within its reach. The
    result is a mask like `tissue`, empty if no stage is large enough.
    """
    margin = int(_REACH * seed.radius) + 2
    window = tuple(slice(max(0, at - margin), at + margin + 1) for at in seed[:2])
    patch = image[window]
    rows, columns = np.indices(patch.shape, np.float32)
    rows, columns = rows + (window[0].start - seed.row), columns + (window[1].start - seed.column)
    distance = np.hypot(rows, columns)
    across, down = gradient(patch)
    inward = -(across * columns + down * rows) / np.maximum(distance, 1)
    allowed = tissue[window] & (distance <= _REACH * seed.radius)
    # Where a region merely runs out of room, it has no edge.
    inward[rim(~allowed)] = 0
    start = np.where(allowed & (distance <= seed.radius / 2), patch, -1).argmax()

    region, sharpest = np.zeros(tissue.shape, bool), -np.inf
    for threshold in thresholds[thresholds < patch.flat[start]]:
        above = allowed & (patch >= threshold)
        parts = cv2.connectedComponents(above.view(np.uint8), connectivity=4)[1]
        stage = (parts == parts.flat[start]) & above
        area = np.count_nonzero(stage)
        if area >= _SMALLEST * np.pi * seed.radius**2:
            border = rim(~stage)
            if border.any() and (sharpness := inward[border].mean()) > sharpest:
                region[window], sharpest = stage, sharpness
        if area == np.count_nonzero(allowed):
            break
    return region
