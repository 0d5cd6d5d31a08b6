"""What training cost, and how it went."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mammojax.report.figures.canvas import new_axes
from mammojax.report.formatting import COLOURS, colour, title
from mammojax.report.headline import Headline


def cost_figure(head: Headline) -> Figure:
    metrics, names, metric = head.metrics, head.names, "auc" if head.is_rare else "accuracy"
    legend = 1.1 + 0.08 * max(map(len, names))
    figure, axes = new_axes(7 + legend, max(3.6, 0.2 * len(names) + 0.7), right=legend)
    seconds = [max(metrics["costs"][name]["train_seconds"], 1e-4) for name in names]
    marks = []
    for rank, (name, x) in enumerate(zip(names, seconds, strict=True)):
        y, shade = head.models[name][metric], colour(rank)
        axes.plot([x, x], [y["low"], y["high"]], color=shade, linewidth=1)
        marks += axes.plot(
            x, y["value"], "o", color=shade, markersize=14, mec="white", zorder=200 - 2 * rank
        )
        ink = "white" if rank < len(COLOURS) else "0.1"
        axes.text(
            x,
            y["value"],
            str(rank + 1),
            color=ink,
            size=8,
            ha="center",
            va="center_baseline",
            zorder=201 - 2 * rank,
        )
    labels = [f"{rank}  {name}" for rank, name in enumerate(names, start=1)]
    axes.legend(
        marks,
        labels,
        loc="upper left",
        bbox_to_anchor=(1.02, 1.02),
        markerscale=0.6,
        labelspacing=0.4,
    )
    axes.set(xscale="log", xlabel="Seconds to train one split", ylabel=title(metric) + head.per)
    axes.set_xlim(min(seconds) / 2, max(seconds) * 2)
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 3) if max(seconds) < 1e3 * min(seconds) else (1,))
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    return figure


def learning_figure(curves: list[np.ndarray]) -> Figure:
    figure, axes = new_axes(height=3.0)
    marks = {}
    for curve in curves:
        for column, label, shade in ((1, "Training", COLOURS[0]), (2, "Held out", COLOURS[1])):
            if np.isfinite(curve[:, column]).any():
                (marks[label],) = axes.plot(
                    *curve.T[[0, column]], ".-", color=shade, linewidth=1, markersize=3
                )
    axes.legend(marks.values(), marks, loc="upper right")
    axes.set(xlabel="Epoch", ylabel="Loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return figure
