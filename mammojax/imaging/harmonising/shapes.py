"""Small operations on a working copy and its masks."""

import cv2
import numpy as np

# One step of an 8-bit image.
GREY_LEVEL = 1 / 255


def spread(image: np.ndarray, side: int = 3) -> np.ndarray:
    """The range of greys around each pixel."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))


def opened(mask: np.ndarray, side: int) -> np.ndarray:
    """Without whatever is thinner than `side`, which is odd."""
    square = np.ones((side, side), np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, square).view(bool)


def bounds(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.s_[top : top + height, left : left + width]


def local_mean(image: np.ndarray, mask: np.ndarray, side: int) -> np.ndarray:
    """The mean around each pixel of those in the mask. Far from any, it is the mask's mean."""
    weights = mask.astype(np.float32)
    total, count = (
        cv2.blur(cv2.blur(own, (side, side)), (side, side)) for own in (image * weights, weights)
    )
    return (total + 1e-4 * image[mask].mean()) / (count + 1e-4)


def toned(pixels: np.ndarray, sample: np.ndarray, shares: tuple, median: float) -> np.ndarray:
    """Black and white at two quantiles of `sample`, and a gamma that moves its median."""
    black, middle, white = np.quantile(sample, [shares[0], 0.5, shares[1]]).tolist()
    span = max(white - black, 4 * GREY_LEVEL)
    gamma = np.log(median) / np.log(np.clip((middle - black) / span, 0.02, 0.98))
    return np.clip((pixels - black) / span, 0, 1) ** float(np.clip(gamma, 0.6, 2.5))
