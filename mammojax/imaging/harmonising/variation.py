"""A view as another probe and gain might have shown it, for training."""

import zlib
from dataclasses import replace

import numpy as np

from mammojax.imaging.harmonising.frame import Frame, Harmonised

# The largest factors by which the field of view and the gamma change, either way.
_ZOOM, _GAMMA = 1.25, 1.4


def varied(view: Harmonised) -> Harmonised:
    """With another depth, width and gamma, which follow from the view's own pixels."""
    draws = np.random.default_rng(zlib.crc32(view.pixels.tobytes())).uniform(-1, 1, 3)
    depth, width, gamma = (np.array([_ZOOM, _ZOOM, _GAMMA]) ** draws).tolist()
    # The skin stays at the top. The sides move alike, so a mirrored frame needs no other rule.
    window, shape = Frame(box=(0, depth, (1 - width) / 2, (1 + width) / 2)), view.pixels.shape
    tissue = window.into(view.tissue, shape) > 0.5
    if not tissue.any():
        return view
    top, bottom, left, right = view.frame.box
    margin = (right - left) * (1 - width) / 2
    frame = replace(
        view.frame, box=(top, top + depth * (bottom - top), left + margin, right - margin)
    )
    return Harmonised(window.into(view.pixels, shape).clip(0, 1) ** gamma, tissue, frame)
