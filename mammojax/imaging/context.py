"""How a candidate stands out from what surrounds it: its contrast, margin and spiculation."""

import cv2
import numpy as np

from mammojax.imaging.filters import blurred, depth, gradient
from mammojax.imaging.growing import Seed

CONTEXT_FEATURES = (
    "near_contrast",
    "far_contrast",
    "median_contrast",
    "least_contrast",
    "contrast_to_clutter",
    "grey_percentile",
    "shadow",
    "radial_gradient",
    "outer_convergence",
    "radial_alignment",
    "fine_sharpness",
    "sharpness",
    "relative_sharpness",
    "raggedness",
    "near_spicules",
    "far_spicules",
)

# Margins are measured on a copy this many times the size of the working one.
_ZOOM = 2
# The samples around a seed: rings out to three of its radii, by rays clockwise from the right.
_RINGS = np.linspace(0, 3, 25, dtype=np.float32)[:, None]
_RAYS = np.linspace(0, 2 * np.pi, 64, endpoint=False, dtype=np.float32)
# Ranges of rings; ring 8 lies at the seed's radius.
_CORE, _MARGIN, _NEAR, _FAR = slice(0, 5), slice(3, 14), slice(10, 18), slice(18, None)
_SECTORS = 16


def context_features(
    image: np.ndarray, small: np.ndarray, tissue: np.ndarray, seeds: list[Seed]
) -> np.ndarray:
    """(seeds, `CONTEXT_FEATURES`), from rings around each seed. They need no outline.

    Args:
        image: float32, at full resolution, with bright lesions.
        small: its working copy, in whose pixels the seeds are.
        tissue: a mask like `small`. What lies outside it counts for little.
    """
    if not seeds:
        return np.empty((0, len(CONTEXT_FEATURES)))
    size = [_ZOOM * side for side in small.shape[::-1]]
    method = cv2.INTER_AREA if image.shape[1] > size[0] else cv2.INTER_LINEAR
    medium = cv2.resize(image, size, interpolation=method)
    grey = blurred(medium, 1)
    fine, coarse, lines = gradient(grey), gradient(blurred(medium, 2.5)), _line_directions(grey)
    inside = cv2.resize(tissue.astype(np.float32), size)
    greys, clutter = small[tissue], _clutter(small, tissue)
    rows = []
    for seed in seeds:
        around = _Polar(seed, inside)
        rows.append(
            [
                *_contrasts(around, around.sample(grey), greys, clutter),
                *_margin(around, fine, coarse),
                *_spicules(around, lines),
            ]
        )
    return np.array(rows)


class _Polar:
    """Reads maps at (rings, rays) around a seed."""

    def __init__(self, seed: Seed, tissue: np.ndarray) -> None:
        self.places = [
            (_ZOOM * (centre + 0.5 + seed.radius * _RINGS * along(_RAYS)) - 0.5).astype(np.float32)
            for centre, along in ((seed.column, np.cos), (seed.row, np.sin))
        ]
        self.weights = self.sample(tissue) + 1e-3

    def sample(self, image: np.ndarray) -> np.ndarray:
        x, y = self.places
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def outward(self, field: tuple[np.ndarray, ...], turns: int = 1) -> tuple[np.ndarray, ...]:
        """A vector field's part along the rays, and its length. Doubled angles have two `turns`."""
        across, down = map(self.sample, field)
        along = across * np.cos(turns * _RAYS) + down * np.sin(turns * _RAYS)
        return along, np.hypot(across, down) + 1e-4

    def mean(self, values: np.ndarray, rings: slice) -> float:
        return float(np.average(values[rings], weights=self.weights[rings]))


def _contrasts(around: _Polar, grey: np.ndarray, greys: np.ndarray, clutter: float) -> list[float]:
    core = grey[_CORE].mean()
    sectors = core - grey[_NEAR].mean(axis=0).reshape(_SECTORS, -1).mean(axis=1)
    # Opposite sectors cancel a slope. Along a duct or a fold, the contrast is nil.
    least = sectors.reshape(2, -1).mean(axis=0).min()
    beyond = grey[_NEAR.start :].mean(axis=0)
    right, below, left, _ = np.roll(beyond, len(_RAYS) // 8).reshape(4, -1).mean(axis=1)
    return [
        core - around.mean(grey, _NEAR),
        core - around.mean(grey, _FAR),
        np.median(sectors),
        least,
        least / clutter,
        np.mean(greys < core),
        below - (left + right) / 2,
    ]


def _margin(
    around: _Polar, fine: tuple[np.ndarray, ...], coarse: tuple[np.ndarray, ...]
) -> list[float]:
    (rise, slope), (coarse_rise, coarse_slope) = around.outward(fine), around.outward(coarse)
    steepest = [max(np.median(-part[_MARGIN].min(axis=0)), 0) for part in (rise, coarse_rise)]
    border = rise[_MARGIN].argmin(axis=0)
    return [
        -around.mean(rise, _MARGIN) / around.mean(slope, _MARGIN),
        -around.mean(rise / slope, _NEAR),
        around.mean(np.square(rise / slope), _NEAR),
        *np.log(np.add(steepest, 1e-4)),
        steepest[1] / around.mean(coarse_slope, _FAR),
        abs(border - np.roll(border, 1)).mean(),
    ]


def _spicules(around: _Polar, lines: tuple[np.ndarray, ...]) -> list[float]:
    """1 where all fine lines point at the seed, and -1 where they circle it."""
    radial, strength = around.outward(lines, turns=2)
    return [around.mean(radial / strength, rings) for rings in (_NEAR, _FAR)]


def _line_directions(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction along bright lines, from the Hessian, as a vector of twice the angle."""
    xx, yy, xy = (cv2.Sobel(image, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    is_ridge = xx + yy < 0
    return blurred((xx - yy) * is_ridge, 1), blurred(2 * xy * is_ridge, 1)


def _clutter(small: np.ndarray, tissue: np.ndarray) -> float:
    """How much the tissue varies at the scale of a lesion, away from its edge."""
    weights, inside = tissue.astype(np.float32), depth(tissue)
    detail = blurred(small, 2) - blurred(small * weights, 16) / (blurred(weights, 16) + 1e-4)
    return float(detail[inside >= min(8, inside.max())].std()) + 1e-3
