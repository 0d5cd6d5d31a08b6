"""The look that the figures share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.4",
    "legend.frameon": False,
    "legend.fontsize": 9,
    # A class may be named "$5".
    "text.parse_math": False,
}
GUIDE: dict[str, Any] = {"color": "0.35", "linestyle": ":", "linewidth": 1, "zorder": 110}


def new_axes(
    width: float = 4.8, height: float = 3.9, right: float = 0.15, left: float = 0.8
) -> tuple[Figure, Axes]:
    # Fixed margins in inches: a layout engine would take longer than the drawing.
    figure = Figure(figsize=(width, height))
    box = left / width, 0.55 / height, 1 - (left + right) / width, 1 - 0.65 / height
    return figure, figure.add_axes(box)
