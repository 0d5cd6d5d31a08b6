"""What each leaky shortcut adds to the AUC."""

from typing import Any

from matplotlib.figure import Figure

from mammojax.report.figures.canvas import GUIDE, new_axes
from mammojax.report.formatting import COLOURS

_HONEST, _LEAKY = COLOURS[:2]


def leakage_figure(metrics: dict[str, Any]) -> Figure:
    arms = metrics["leakage"]
    figure, axes = new_axes(8.4, 1.1 + 0.45 * len(arms), right=1.3, left=2.6)
    for row, (name, arm) in enumerate(arms.items()):
        auc, colour = metrics["models"][name]["auc"], _LEAKY if arm["leaky"] else _HONEST
        if auc["value"] is None:
            continue
        start = metrics["models"][arm["control"]]["auc"]["value"] if arm["adds"] else auc["value"]
        axes.barh(
            row, min(start, auc["value"]), 0.62, color=_HONEST, alpha=0.35 if arm["leaky"] else 1
        )
        if arm["adds"]:
            axes.barh(row, max(0, auc["value"] - start), 0.62, left=start, color=_LEAKY)
        axes.plot([auc["low"], auc["high"]], [row, row], "|-", color="0.15", linewidth=1)
        gain = f"  ({auc['value'] - start:+z.2f})" if arm["adds"] else ""
        axes.text(1.02, row, f"{auc['value']:.2f}{gain}", va="center", color=colour, weight="bold")
    axes.axvline(0.5, **GUIDE)
    titles = [arm["title"] + " (leaky)" * arm["leaky"] for arm in arms.values()]
    axes.set_yticks(range(len(arms)), titles, size=9)
    axes.set(xlim=(0, 1), ylim=(len(arms) - 0.5, -0.5))
    axes.set_xlabel(
        f"AUC for {metrics['data']['positive'][:24]}, with its 95% interval; 0.5 is chance"
    )
    return figure
