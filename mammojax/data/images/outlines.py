"""Where a model sees the lesions of an image."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy import ndimage

from mammojax.errors import InputError

_MOST_MARKS = 20


class Mark(NamedTuple):
    """A possible lesion. Places are shares of the image's width and height, from its top left.

    Attributes:
        x, y: the point by which a hit is judged.
        score: higher where a lesion is more likely; comparable between images.
        found: whether the model reports it. The others only extend the FROC curve.
    """

    x: float
    y: float
    left: float
    top: float
    right: float
    bottom: float
    score: float
    found: bool = True


@dataclass(frozen=True)
class Outline:
    """One image's lesions.

    Attributes:
        area: a map of any size, stretched over the whole image, which exceeds 0.5 in lesions.
        marks: the highest score first.
    """

    area: np.ndarray
    marks: tuple[Mark, ...] = ()

    @classmethod
    def of(
        cls,
        heat: np.ndarray,
        threshold: float = 0.5,
        *,
        presence: float = 1.0,
        least_score: float = 0.0,
    ) -> Self:
        """Mark each connected region in which a map of probabilities exceeds `threshold`.

        Args:
            heat: of any size, stretched over the whole image.
            presence: the probability that the image has a lesion. A region's score is this, times
                the region's highest value.
            least_score: a region with a lower score is left out of the mask, and is not `found`.
        """
        heat = np.asarray(heat, np.float32)
        if heat.ndim != 2 or not heat.size or not np.isfinite(heat * presence).all():
            raise InputError("An outline needs a (height, width) map of finite numbers.")
        regions, count = ndimage.label(heat > threshold, np.ones((3, 3)))
        peaks = ndimage.maximum(heat, regions, np.arange(count + 1))[1:] if count else np.zeros(0)
        boxes, marks, kept = ndimage.find_objects(regions), [], []
        for index in np.argsort(-peaks, kind="stable")[:_MOST_MARKS]:
            box, score = boxes[index], float(presence * peaks[index])
            weights = np.where(regions[box] == index + 1, heat[box] - threshold, 0)
            marks.append(_mark(weights, box, heat.shape, score, bool(score >= least_score)))
            kept += [index + 1] * marks[-1].found
        area = np.clip(heat + np.float32(0.5 - threshold), 0, 1)
        return cls(np.where((regions == 0) | np.isin(regions, kept), area, 0), tuple(marks))

    def mask(self, height: int, width: int) -> np.ndarray:
        """Boolean, at the image's own size. It is empty if no lesion was found."""
        area = np.asarray(self.area, np.float32)
        return cv2.resize(area, (width, height), interpolation=cv2.INTER_LINEAR) > 0.5


def _mark(
    weights: np.ndarray, box: tuple[slice, ...], shape: tuple[int, ...], score: float, found: bool
) -> Mark:
    """The mark of a region, at a point both deep inside it and high."""
    depth = ndimage.distance_transform_edt(np.pad(weights > 0, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(np.argmax(depth * weights), weights.shape)
    (rows, columns), (height, width) = box, shape
    point = (columns.start + int(column) + 0.5) / width, (rows.start + int(row) + 0.5) / height
    corners = columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
    return Mark(*point, *corners, score, found)


def borders(mask: np.ndarray) -> list[np.ndarray]:
    """The polygon around each region of a mask: (points, 2), as shares of its width and height."""
    contours, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return [(cv2.approxPolyDP(own, 0.6, True)[:, 0] + 0.5) / mask.shape[::-1] for own in contours]
