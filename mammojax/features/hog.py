"""Histograms of oriented gradients."""

import numpy as np


def hog_features(images: np.ndarray) -> np.ndarray:
    """Dalal and Triggs's histograms: nine directions in cells of 8 pixels, in blocks of 2 x 2."""
    from skimage.feature import hog  # Slow to import.

    return np.stack([hog(image, cells_per_block=(2, 2)) for image in images])
