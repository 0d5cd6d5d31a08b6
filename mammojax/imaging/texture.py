"""Grey-level co-occurrence and run-length features of a region of any shape."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from mammojax.errors import InputError
from mammojax.imaging.filters import quantised

GLCM_FEATURES = ("contrast", "energy", "homogeneity", "entropy", "correlation")
RUN_FEATURES = (
    "short_runs",
    "long_runs",
    "grey_nonuniformity",
    "run_nonuniformity",
    "run_percentage",
    "low_grey_runs",
    "high_grey_runs",
)


def texture_features(image: ArrayLike, mask: ArrayLike, levels: int = 16) -> np.ndarray:
    """`GLCM_FEATURES`, then `RUN_FEATURES`, of the pixels under `mask`, over their own range.

    Args:
        image, mask: (height, width).
    """
    image, mask = np.asarray(image, np.float32), np.asarray(mask, bool)
    if image.shape != mask.shape or not mask.any():
        raise InputError("The mask must have the image's shape, and at least one pixel.")
    greys = np.full(image.shape, -1, np.intp)
    greys[mask] = quantised(image[mask], levels)
    return np.concatenate([glcm_features(greys, levels), run_features(greys, levels)])


def glcm_features(greys: np.ndarray, levels: int) -> np.ndarray:
    """`GLCM_FEATURES` as scikit-image defines them, from symmetric pairs of neighbours.

    Each is the mean over four directions.

    Args:
        greys: (height, width) whole numbers below `levels`; -1 outside the region.
    """
    flat, steps = _framed(greys, levels)
    first = (flat + 1) * (levels + 1) + 1
    counts = np.stack(
        [np.bincount(first[:-step] + flat[step:], minlength=(levels + 1) ** 2) for step in steps]
    ).reshape(4, levels + 1, levels + 1)[:, 1:, 1:]
    counts = counts + counts.transpose(0, 2, 1)
    p = counts / np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1)
    i, j = np.indices((levels, levels))

    def total(terms: np.ndarray) -> np.ndarray:
        return terms.sum(axis=(1, 2))

    mean = total(p * i)[:, None, None]
    variance, covariance = total(p * (i - mean) ** 2), total(p * (i - mean) * (j - mean))
    features = [
        total(p * (i - j) ** 2),
        np.sqrt(total(p**2)),
        total(p / (1 + (i - j) ** 2)),
        total(entr(p)),
        np.divide(covariance, variance, out=np.ones(4), where=variance > 1e-15),
    ]
    return np.mean(features, axis=1)


def run_features(greys: np.ndarray, levels: int) -> np.ndarray:
    """`RUN_FEATURES`, each the mean over four directions. `greys` is as for `glcm_features`.

    The two nonuniformities are divided by the square of the number of runs, so that a region's
    size does not enter them.
    """
    flat, steps = _framed(greys, levels)
    flat, features = flat.astype(np.int16), []
    for step in steps:
        # Every line in this direction, end to end, parted by the frame.
        filled = np.append(flat, np.full(-len(flat) % step, -1, flat.dtype))
        lines = filled.reshape(-1, step).T.ravel()
        starts = np.flatnonzero(lines[1:] != lines[:-1]) + 1
        grey = lines[starts[:-1]]
        of_grey, of_length = np.bincount(grey[grey >= 0]), np.bincount(np.diff(starts)[grey >= 0])
        runs = of_grey.sum()
        by_grey, by_length = of_grey / runs, of_length[1:] / runs
        shade, length = (np.arange(1.0, len(shares) + 1) for shares in (by_grey, by_length))
        features.append(
            [
                by_length @ length**-2,
                by_length @ length**2,
                by_grey @ by_grey,
                by_length @ by_length,
                1 / (by_length @ length),
                by_grey @ shade**-2,
                by_grey @ shade**2,
            ]
        )
    return np.mean(features, axis=0)


def _framed(greys: np.ndarray, levels: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """The grey levels in a frame of -1, flattened, and the step to each of four neighbours."""
    is_whole = greys.dtype.kind in "iu"
    if not (
        is_whole and greys.ndim == 2 and greys.min() >= -1 and 0 <= greys.max() < levels <= 256
    ):
        raise InputError(
            "Expected (height, width) whole numbers below `levels`, which is at most 256, and -1 "
            "outside the region."
        )
    framed = np.pad(greys.astype(np.intp), 1, constant_values=-1)
    width = framed.shape[1]
    return framed.ravel(), (1, width + 1, width, width - 1)
