"""A picture of images before and after harmonising."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mammojax.data.images.collection import ImageArray
from mammojax.features.views import View, harmonised_views, original_image
from mammojax.imaging.filters import working_copy

_LOOKED_AT, _SHOWN = 24, 6


def harmonising_figures(images: np.ndarray | ImageArray, view: View) -> dict[str, Figure]:
    """By caption. It shows one image of each kind that it finds, and then others."""
    images = images[np.unique(np.linspace(0, len(images) - 1, _LOOKED_AT).astype(int))]
    views = harmonised_views(images, view)
    kinds = [(own.frame.modality, own.frame.inverted, own.frame.mirrored) for own in views]
    rows = sorted(range(len(views)), key=lambda row: kinds[:row].count(kinds[row]))[:_SHOWN]
    figure = Figure(figsize=(1.8 * len(rows), 4.6), layout="constrained")
    for (above, below), row in zip(
        figure.subplots(2, len(rows), squeeze=False).T, rows, strict=True
    ):
        (pixels, _, aspect), frame = original_image(images, row), views[row].frame
        top, bottom, left, right = np.clip(frame.box, 0, 1)
        shape = {"extent": (0, 1, 1, 0), "aspect": aspect * len(pixels) / pixels.shape[1]}
        above.imshow(working_copy(pixels), cmap="gray", vmin=0, vmax=1, **shape)
        above.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, ec="orange"))
        above.set_title(frame.modality + ", negative" * frame.inverted, size=9)
        below.imshow(views[row].pixels, cmap="gray", vmin=0, vmax=1)
        above.set_axis_off()
        below.set_axis_off()
    return {"Training images with their crops (above), and as the model sees them (below)": figure}
