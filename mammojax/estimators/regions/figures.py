"""A picture of each stage of segmentation."""

import numpy as np
from matplotlib.figure import Figure

from mammojax.imaging import Segmentation, memberships

_TITLES = ("Image", "Median filter", "Breast and muscle", "Fuzzy clusters", "Candidate regions")


def stages_figure(images: np.ndarray, segmentations: list[Segmentation]) -> Figure:
    """One row for each image. Regions are numbered from the best seed down."""
    figure = Figure(figsize=(2.2 * len(_TITLES), 2.2 * len(images)), layout="constrained")
    grid = figure.subplots(len(images), len(_TITLES), squeeze=False)
    for row, image, found in zip(grid, images, segmentations, strict=True):
        tissue = found.breast & ~found.muscle
        for axes, pixels in zip(row, [image, *[found.small] * 4], strict=True):
            axes.imshow(pixels, cmap="gray", vmin=0, vmax=1)
            axes.set_axis_off()
        clusters = memberships(found.small, found.centres).argmax(axis=0)
        row[3].imshow(np.ma.array(clusters, mask=~tissue), cmap="cividis", interpolation="nearest")
        outlines = [(row[2], found.breast, "deepskyblue"), (row[2], found.muscle, "orange")]
        for axes, mask, colour in outlines + [(row[4], r, "orange") for r in found.regions]:
            if mask.any() and not mask.all():
                axes.contour(mask, [0.5], colors=colour, linewidths=0.8)
        for rank, seed in enumerate(found.seeds, start=1):
            row[4].text(seed.column + seed.radius, seed.row, str(rank), color="cyan", size=6)
    for axes, title in zip(grid[0], _TITLES, strict=True):
        axes.set_title(title, size=10)
    return figure
