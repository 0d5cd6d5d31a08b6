"""SIFT keypoints: finding them, hashing them and matching them."""

import functools

import cv2
import numpy as np

from mammojax.data.images.collection import ImageInfo, thumbnail
from mammojax.files.cache import cache_path, cached_array

# Records of a place (x, y) and its SIFT descriptor.
Keypoints = np.ndarray
_KEYPOINT = np.dtype([("place", np.float32, 2), ("descriptor", np.uint8, 128)])

# SIFT doubles the image that it is given, so this is enough.
_KEYPOINT_SIZE = 160
_MOST_KEYPOINTS = 200
# A descriptor's hash is this many visual words, of this many bits.
WORDS, WORD_BITS = 4, 20


def keypoints(info: ImageInfo) -> Keypoints:
    path = cache_path(info.digest, "keypoints.npy", (__name__,))
    return cached_array(path, lambda: _detect(thumbnail(info)))


def _detect(image: np.ndarray) -> Keypoints:
    # Flattened contrast spreads the keypoints over soft tissue, away from edges and lettering.
    scale = min(1, _KEYPOINT_SIZE / max(image.shape))
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    values = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    detail = values - blur(values, 5)
    flattened = np.clip(128 + 40 * detail / (blur(np.abs(detail), 5) + 2), 0, 255).astype(np.uint8)
    points, descriptors = cv2.SIFT.create(_MOST_KEYPOINTS).detectAndCompute(flattened, None)
    found = np.zeros(len(points), _KEYPOINT)
    if points:
        found["place"] = (np.array(cv2.KeyPoint.convert(points)) + 0.25) / scale - 0.5
        found["descriptor"] = descriptors
    return found


def both_ways(points: Keypoints) -> tuple[Keypoints, Keypoints]:
    """The keypoints, and those of the mirror image, whose x is negated."""
    mirrored, cells = points.copy(), points["descriptor"].reshape(-1, 4, 4, 8)
    mirrored["place"][:, 0] *= -1
    mirrored["descriptor"] = cells[:, ::-1, :, -np.arange(8)].reshape(-1, 128)
    return points, mirrored


def hashed(points: Keypoints) -> np.ndarray:
    """(points, bits): a locality-sensitive hash. Similar descriptors agree in most bits."""
    return np.sqrt(points["descriptor"], dtype=np.float32) @ _hyperplanes() > 0


def words_of(bits: np.ndarray) -> np.ndarray:
    """An image's distinct visual words."""
    words = bits.reshape(-1, WORDS, WORD_BITS) @ (1 << np.arange(WORD_BITS))
    return np.unique(words + (np.arange(WORDS) << WORD_BITS)).astype(np.int32)


def image_words(info: ImageInfo) -> tuple[np.ndarray, np.ndarray]:
    """Those of an image, and of its mirror image."""
    plain, mirrored = map(hashed, both_ways(keypoints(info)))
    return words_of(plain), words_of(mirrored)


def clear_matches(a: np.ndarray, b: np.ndarray, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `a`, and their nearest in `b`, that pass Lowe's ratio test.

    `ratio` is that of squared distances, which for bits are Hamming distances.
    """
    a, b = a.astype(np.float32), b.astype(np.float32)
    partial = a @ (-2 * b.T)
    partial += np.vecdot(b, b)
    rows, nearest, lengths = np.arange(len(a)), partial.argmin(axis=1), np.vecdot(a, a)
    first = partial[rows, nearest] + lengths
    partial[rows, nearest] = np.inf
    is_clear = first < ratio * (partial.min(axis=1) + lengths)
    return rows[is_clear], nearest[is_clear]


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


@functools.cache
def _hyperplanes() -> np.ndarray:
    planes = np.random.default_rng(0).normal(size=(4, 4, 8, WORDS * WORD_BITS))
    # Blind to what all descriptors share, so that each bit splits them about evenly.
    planes -= planes.mean(axis=(0, 1), keepdims=True)
    planes -= planes.mean(axis=2, keepdims=True)
    return planes.reshape(128, -1).astype(np.float32)
