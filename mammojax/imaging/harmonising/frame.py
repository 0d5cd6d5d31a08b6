"""Where a harmonised view lies in its image."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

MAMMOGRAM, ULTRASOUND, OTHER = MODALITIES = ("mammogram", "ultrasound", "other")

Shape = tuple[int, int]


@dataclass(frozen=True)
class Frame:
    """Carries masks and maps between a whole image, at any size, and its view.

    Attributes:
        box: top, bottom, left and right, as shares of the sides. Padding lies beyond 0 and 1.
        inverted: whether the image was a negative.
    """

    modality: str = OTHER
    box: tuple[float, float, float, float] = (0.0, 1.0, 0.0, 1.0)
    mirrored: bool = False
    upside_down: bool = False
    inverted: bool = False

    def into(self, whole: ArrayLike, shape: Shape) -> np.ndarray:
        """An image's mask or map as the view shows it: float32 of `shape`, 0 in the padding."""
        return self.turned(_window(np.asarray(whole, np.float32), self.box, shape))

    def back(self, view: ArrayLike, shape: Shape) -> np.ndarray:
        """A view's map in the whole image: float32 of `shape`, 0 outside the view."""
        top, bottom, left, right = self.box
        height, width = bottom - top, right - left
        box = -top / height, (1 - top) / height, -left / width, (1 - left) / width
        return _window(self.turned(np.asarray(view, np.float32)), box, shape)

    def turned(self, values: np.ndarray) -> np.ndarray:
        steps = (-1 if flip else 1 for flip in (self.upside_down, self.mirrored))
        return np.ascontiguousarray(values[tuple(slice(None, None, step) for step in steps)])


class Harmonised(NamedTuple):
    pixels: np.ndarray
    """float32 in [0, 1]."""
    tissue: np.ndarray
    """Where `pixels` show the breast or the scanned area."""
    frame: Frame


def _window(values: np.ndarray, box: tuple[float, ...], shape: Shape) -> np.ndarray:
    """A box of `values`, resampled to `shape`: by averaging if it shrinks, else linearly."""
    starts, spans = np.array(box[::2]), np.subtract(box[1::2], box[::2])
    needed = np.maximum(1, np.rint(shape / spans)).astype(int)
    for axis in np.flatnonzero(needed < values.shape):
        size = np.where(np.arange(2) == axis, needed, values.shape)
        values = cv2.resize(values, size[::-1].tolist(), interpolation=cv2.INTER_AREA)
    steps = spans * values.shape / shape
    first = starts * values.shape + steps / 2 - 0.5
    window = cv2.warpAffine(
        values,
        np.array([[steps[1], 0, first[1]], [0, steps[0], first[0]]]),
        (int(shape[1]), int(shape[0])),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    rows, columns = (
        abs(start + span * (np.arange(side) + 0.5) / side - 0.5) > 0.5
        for start, span, side in zip(starts, spans, shape, strict=True)
    )
    window[rows], window[:, columns] = 0, 0
    return window
