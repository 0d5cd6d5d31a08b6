"""The confusion matrix."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mammojax.report.formatting import COLOURS

# In inches.
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 0.95, 0.5, 1.5, 0.55, 0.15


def confusion_figure(rows: pd.DataFrame, classes: list[str]) -> Figure:
    """Drawn without axes, which take most of a small figure's time."""
    size = len(classes)
    truth, called = (pd.Index(classes).get_indexer(rows[key]) for key in ("label", "predicted"))
    counts = np.bincount(truth * size + called, minlength=size**2).reshape(size, size)
    figure = Figure(figsize=(_LEFT + _WIDTH * size + 0.1, _TOP + _HEIGHT * size + _BOTTOM))
    inches, top = figure.dpi_scale_trans, _HEIGHT * size + _BOTTOM

    def write(x: float, y: float, text: object, ha: str = "center", color: str = "0.1") -> None:
        figure.text(x, y, str(text), transform=inches, ha=ha, va="center", color=color)

    write(_LEFT + _WIDTH * size / 2, top + 0.4, "Predicted", color="0.4")
    write(_LEFT - 0.1, top + 0.15, "True", "right", "0.4")
    for row, name in enumerate(classes):
        y = top - _HEIGHT * (row + 1)
        write(_LEFT + _WIDTH * (row + 0.5), top + 0.15, _shortened(name, 11))
        write(_LEFT - 0.1, y + _HEIGHT / 2, _shortened(name, 15), "right")
        total = max(1.0, float(counts[row].sum()))
        for column, count in enumerate(counts[row]):
            x, shade = _LEFT + _WIDTH * column, 0.05 + 0.45 * float(count) / total
            cell = Rectangle((x, y), _WIDTH, _HEIGHT, fc=(COLOURS[0], shade), ec="white", lw=2)
            figure.add_artist(cell).set_transform(inches)
            write(x + _WIDTH / 2, y + _HEIGHT / 2, count)
    return figure


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "\u2026"
