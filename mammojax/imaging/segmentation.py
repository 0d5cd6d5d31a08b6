"""The whole pipeline, from images to candidate regions and their features."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mammojax.imaging.breast import breast_mask, pectoral_mask
from mammojax.imaging.clustering import Histogram, fuzzy_centres, grey_histogram
from mammojax.imaging.context import context_features
from mammojax.imaging.filters import blurred, median_filter, resized_mask, rim, working_copy
from mammojax.imaging.growing import Seed, find_seeds, grow_region, threshold_ladder
from mammojax.imaging.texture import GLCM_FEATURES, RUN_FEATURES, texture_features

MOST_REGIONS = 10
TEXTURE_FEATURES = GLCM_FEATURES + RUN_FEATURES
SHAPE_FEATURES = ("log_area", "convergence", "roundness", "grey", "grey_spread", "rise", "edge")

# Seed radii on a whole breast, and on a crop or an ultrasound image, where lesions are larger.
_WHOLE_RADII = (4.5, 6.4, 9.0, 12.7, 18.0)
_CLOSE_RADII = (9.0, 12.7, 18.0, 25.0, 36.0, 51.0)
# The swarms of this many images run together; one batch size means one compilation.
_BATCH = 4


@dataclass(frozen=True)
class Segmentation:
    """Each stage's result for one image. Masks have the shape of `small`.

    Attributes:
        filtered: the image after the median filter; its negative, for ultrasound.
        small: that image with a longer side of 256.
        centres: the fuzzy clusters' grey levels, ascending.
        seeds, regions: the candidates, best first. There may be none.
    """

    filtered: np.ndarray
    small: np.ndarray
    breast: np.ndarray
    muscle: np.ndarray
    centres: np.ndarray
    seeds: list[Seed]
    regions: list[np.ndarray]

    def places(self) -> np.ndarray:
        """(regions, 3): each centroid's y and x, and its area, as shares of the image's."""
        shape = self.small.shape
        rows = [[*(np.argwhere(r).mean(axis=0) + 0.5) / shape, r.mean()] for r in self.regions]
        return np.reshape(rows, (-1, 3))

    def features(self) -> np.ndarray:
        """(regions, features): `TEXTURE_FEATURES` at full resolution, then `SHAPE_FEATURES`."""
        slope = cv2.magnitude(*(cv2.Sobel(self.small, -1, *axis) for axis in ((1, 0), (0, 1))))
        rows = [
            [*self._texture(region), *self._shape(seed, region, slope)]
            for seed, region in zip(self.seeds, self.regions, strict=True)
        ]
        return np.reshape(rows, (-1, len(TEXTURE_FEATURES + SHAPE_FEATURES)))

    def context(self) -> np.ndarray:
        """(regions, `CONTEXT_FEATURES`): how each stands out from the tissue around it."""
        return context_features(self.filtered, self.small, self.breast & ~self.muscle, self.seeds)

    def _texture(self, region: np.ndarray) -> np.ndarray:
        box = _box(region, margin=0)
        scale = max(self.filtered.shape) / max(region.shape)
        full = tuple(slice(int(s.start * scale), int(np.ceil(s.stop * scale))) for s in box)
        patch = self.filtered[full]
        mask = resized_mask(region[box], patch.shape)
        # A tiny image may have no pixel of its own inside the region.
        return texture_features(patch, mask if mask.any() else ~mask)

    def _shape(self, seed: Seed, region: np.ndarray, slope: np.ndarray) -> list[float]:
        box = _box(region, margin=4)
        inside, patch = region[box], self.small[box]
        around, border = rim(inside, 4), rim(~inside)
        area, grey = inside.sum(), patch[inside].mean()
        # Of all shapes with this area, a disc has the least moment of inertia.
        roundness = area / (2 * np.pi * (np.argwhere(inside).var(axis=0).sum() + 1 / 6))
        rise, edge = (grey - patch[around].mean(), slope[box][border].mean())
        return [np.log(area), seed.convergence, roundness, grey, patch[inside].std(), rise, edge]


def _box(region: np.ndarray, margin: int) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    return np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]


def segment(images: Iterable[ArrayLike], ultrasound: bool = False) -> Iterator[Segmentation]:
    """Find up to `MOST_REGIONS` candidate lesions in each image, with no label or annotation.

    Args:
        images: each (height, width) in [0, 1], of any size.
        ultrasound: look for dark lesions in the whole image, not bright ones in a breast.
    """
    remaining = iter(images)
    while batch := [_prepared(image, ultrasound) for image in itertools.islice(remaining, _BATCH)]:
        histograms = [
            grey_histogram(filtered[resized_mask(breast & ~muscle, filtered.shape)])
            for filtered, _, breast, muscle in batch
        ]
        histograms += histograms[:1] * (_BATCH - len(batch))
        centres = np.asarray(fuzzy_centres(Histogram(*np.stack(histograms, axis=1))))
        for stages, its_centres in zip(batch, centres, strict=False):
            yield Segmentation(*stages, its_centres, *_candidates(*stages[1:], its_centres))


def _prepared(
    image: ArrayLike, ultrasound: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    filtered = 1 - median_filter(image) if ultrasound else median_filter(image)
    small = np.clip(working_copy(filtered), 0, 1)
    breast = np.ones(small.shape, bool) if ultrasound else breast_mask(small)
    return filtered, small, breast, pectoral_mask(small, breast)


def _candidates(
    small: np.ndarray, breast: np.ndarray, muscle: np.ndarray, centres: np.ndarray
) -> tuple[list[Seed], list[np.ndarray]]:
    tissue, smooth = breast & ~muscle, blurred(small, 1)
    seeds = find_seeds(small, tissue, _CLOSE_RADII if breast.all() else _WHOLE_RADII, MOST_REGIONS)
    thresholds = threshold_ladder(centres, small.max(where=tissue, initial=centres[-1]))
    regions = [grow_region(smooth, tissue, seed, thresholds) for seed in seeds]
    grown = [region.any() for region in regions]
    return list(itertools.compress(seeds, grown)), list(itertools.compress(regions, grown))
