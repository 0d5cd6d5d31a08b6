"""The FROC curve."""

import pandas as pd
from matplotlib.figure import Figure

from mammojax.evaluation.lesions import FALSE_MARK_RATES, froc
from mammojax.report.figures.canvas import new_axes
from mammojax.report.formatting import colour
from mammojax.report.headline import Headline


def froc_figure(head: Headline, outlined: dict[str, pd.DataFrame]) -> Figure:
    """A dot marks the lesions that each model reports."""
    figure, axes = new_axes()
    curves = {name: froc(images) for name, images in outlined.items()}
    most = max(false_marks[-1] for false_marks, _ in curves.values())
    end = min(max(1.1 * most, FALSE_MARK_RATES[0]), FALSE_MARK_RATES[-1])
    for name, (false_marks, hits) in curves.items():
        shade, scores = colour(head.names.index(name)), head.metrics["models"][name]
        axes.step([*false_marks, max(end, most)], [*hits, hits[-1]], where="post", color=shade)
        point = (scores[key]["value"] for key in ("false_marks_per_image", "lesion_hit_rate"))
        axes.plot(*point, "o", color=shade, mec="white")
    axes.legend(axes.lines[::2], list(curves), loc="lower right")
    axes.set(xlabel="False marks per image", ylabel="Lesion hit rate")
    axes.set(xlim=(-0.02 * end, end), ylim=(0, 1.02))
    return figure
