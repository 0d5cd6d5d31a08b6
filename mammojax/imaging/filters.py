"""Small operations on grey images and masks that the stages share."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mammojax.errors import InputError

# Shapes are found on a copy whose longer side is this; all lengths are in its pixels.
WORKING_SIZE = 256


def checked_image(image: ArrayLike) -> np.ndarray:
    image = np.ascontiguousarray(image, np.float32)
    if image.ndim != 2 or not image.size or not 0 <= image.min() <= image.max() <= 1:
        raise InputError(
            f"Expected a grey image of shape (height, width) with values in [0, 1], got shape "
            f"{image.shape}. mammojax.data.read_image gives such an array."
        )
    return image


def median_filter(image: ArrayLike, size: int = 3) -> np.ndarray:
    """The median of each `size` x `size` window, 3 or 5, with the border repeated."""
    if size not in (3, 5):
        raise InputError(f"The median filter's size must be 3 or 5, got {size}.")
    return cv2.medianBlur(checked_image(image), size)


def quantised(pixels: np.ndarray, levels: int) -> np.ndarray:
    """Equal steps from the darkest pixel, at 0, to the brightest."""
    scaled = (pixels - pixels.min()) * (levels / (float(np.ptp(pixels)) or 1))
    return np.minimum(scaled.astype(np.intp), levels - 1)


def working_copy(image: np.ndarray) -> np.ndarray:
    """In the image's proportions, with a longer side of `WORKING_SIZE`."""
    scale = WORKING_SIZE / max(image.shape)
    height, width = (max(1, round(side * scale)) for side in image.shape)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def resized_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.astype(np.uint8) * np.uint8(255), shape[::-1]) > 127


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope across and down, in grey for each pixel."""
    return cv2.Sobel(image, -1, 1, 0, scale=1 / 8), cv2.Sobel(image, -1, 0, 1, scale=1 / 8)


def depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the nearest one outside the mask, or beyond the border."""
    framed = np.pad(mask, 1).astype(np.uint8)
    return cv2.distanceTransform(framed, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) <= radius


def rim(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    """What lies just outside the mask. `rim(~mask)` is the mask's own border."""
    square = np.ones((2 * pixels + 1,) * 2, np.uint8)
    return cv2.dilate(mask.view(np.uint8), square).view(bool) & ~mask
