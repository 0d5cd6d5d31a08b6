"""Drawing a coarse lesion map to the edges of its scan."""

import cv2
import numpy as np

from mammojax.data.images.collection import resize
from mammojax.imaging.filters import blurred

# As shares of the map's side: the filter's window, and the blur that evens out speckle.
_WINDOW, _SPECKLE = 0.1, 0.006
# Greys that vary by less than this variance within a window hold no edge.
_FLAT = 0.005


def along_edges(heat: np.ndarray, scan: np.ndarray) -> np.ndarray:
    """A guided filter (He et al. 2013) of a map of probabilities, scaled to keep its peak."""
    guide = blurred(resize(scan, *heat.shape), _SPECKLE * len(heat))
    side = round(_WINDOW * len(heat) / 2 - 0.5) * 2 + 1

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (side, side))

    grey, level = mean(guide), mean(heat)
    slope = (mean(guide * heat) - grey * level) / (mean(guide**2) - grey**2 + _FLAT)
    filtered = np.maximum(mean(slope) * guide + mean(level - slope * grey), 0)
    return filtered * (heat.max() / filtered.max())
