"""Clusters of microcalcifications, which are too fine for the seeds and the median filter."""

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from mammojax.imaging.filters import blurred, checked_image, depth, resized_mask

# A cluster is this many spots within this many pixels of one of them: 5 mm, at 0.2 mm a pixel.
_SPOTS, _REACH = 5, 25
_MOST_SPOTS = 300
# In the working copy's pixels. The skin line and the film's edge are full of specks.
_SKIN = 6
_LEAST_NOISE = 1e-3


def calcification_score(image: ArrayLike, breast: np.ndarray) -> float:
    """How far the faintest spot of the clearest cluster stands above the film's noise; 0 if none.

    A spot's strength is its lesser curvature, so vessels and fibres have none. Lone specks of dust
    make no cluster.

    Args:
        image: (height, width) in [0, 1], unfiltered, with pixels of about 0.2 mm.
        breast: a mask of its working copy.
    """
    image = checked_image(image)
    inside = resized_mask(depth(breast) > _SKIN, image.shape)
    smooth = blurred(image, 0.9)
    xx, yy = (cv2.Sobel(smooth, -1, *orders, ksize=1) for orders in ((2, 0), (0, 2)))
    strength = -(xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, cv2.Sobel(smooth, -1, 1, 1) / 4)
    is_peak = (strength == cv2.dilate(strength, np.ones((5, 5)))) & (strength > 0) & inside
    order = np.argsort(-strength[is_peak], kind="stable")[:_MOST_SPOTS]
    if len(order) < _SPOTS:
        return 0.0
    places, strengths = np.argwhere(is_peak)[order], strength[is_peak][order]
    faintest = np.sort((cdist(places, places) < _REACH) * strengths, axis=1)[:, -_SPOTS]
    noise = np.median(cv2.blur(abs(image - blurred(image, 1.5)), (41, 41))[inside][::9])
    return float(faintest.max() / max(noise, _LEAST_NOISE))
