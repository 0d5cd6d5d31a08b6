"""ROC, precision-recall, calibration and decision curves. Marks carry the id `model-RANK`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from mammojax.evaluation.curves import RISKS, net_benefit, reliability, roc_band
from mammojax.evaluation.predictions import scores_of
from mammojax.report.figures.canvas import GUIDE, new_axes
from mammojax.report.formatting import COLOURS, colour
from mammojax.report.headline import Headline

# More intervals than this in one figure would hide the curves.
_WITH_INTERVALS = 2


class _Model(NamedTuple):
    name: str
    rank: int
    truth: np.ndarray
    scores: np.ndarray
    groups: np.ndarray

    @property
    def marks(self) -> dict[str, Any]:
        return {"color": colour(self.rank), "gid": f"model-{self.rank}", "zorder": 100 - self.rank}


def curve_figures(head: Headline, predictions: pd.DataFrame) -> dict[str, Figure]:
    positive, rows_of = head.metrics["data"]["positive"], predictions.groupby("model").indices
    truth = (predictions["label"] == positive).to_numpy()
    if not 0 < (prevalence := float(truth.mean())) < 1:
        return {}
    columns = truth, scores_of(predictions, positive), predictions["group"].to_numpy()
    models = [
        _Model(name, rank, *(column[rows_of[name]] for column in columns))
        for rank, name in enumerate(head.names)
    ]
    with_risks = [own for own in models if head.models[own.name]["log_loss"]["value"] is not None]
    return {
        "roc": _roc(models, head),
        "precision-recall": _precision_recall(models, prevalence, head.is_rare),
        "calibration": _calibration(with_risks, positive, head.is_rare),
        "decision": _decision(with_risks, prevalence, head.is_rare),
    }


def _curves(
    models: list[_Model], curve: Callable[[_Model], Any], corner: Any, **line: Any
) -> tuple[Figure, Axes]:
    figure, axes = new_axes()
    for own in models:
        width = 1.7 if own.rank < len(COLOURS) else 0.9
        axes.plot(*curve(own)[:2], linewidth=width, **own.marks, **line)
    labels = [own.name for own in models if own.rank < len(COLOURS)]
    if grey := models[len(labels) :]:
        labels.append(f"{len(grey)} others" if len(grey) > 1 else grey[0].name)
    axes.legend(axes.lines[: len(labels)], labels, loc=corner).set_gid("legend")
    return figure, axes


def _roc(models: list[_Model], head: Headline) -> Figure:
    figure, axes = _curves(models, lambda own: roc_curve(own.truth, own.scores), "lower right")
    readers = head.metrics.get("readers", {})
    for own in [own for own in models if own.name not in readers][:_WITH_INTERVALS]:
        band = roc_band(own.truth, own.scores, own.groups)
        axes.fill_between(band.x, band.low, band.high, alpha=0.15, lw=0, **own.marks).set_zorder(1)
    for own in models:
        scores, points = head.models[own.name], readers.get(own.name, {}).get("cuts", [])
        if "screening_sensitivity" in scores and own.rank < len(COLOURS):
            points = [{key: scores[f"screening_{key}"] for key in ("sensitivity", "specificity")}]
        labelled = np.inf
        for point in points:
            x, y = 1 - point["specificity"]["value"], point["sensitivity"]["value"]
            axes.plot(x, y, "o", mec="white", **own.marks)[0].set_zorder(101)
            if "at_least" in point and labelled - (x + y) > 0.05:  # Else the labels overlap.
                labelled = x + y
                label, place = f"\u2265{point['at_least']}", "right" if x > 0.9 else "left"
                axes.text(x + 0.015, y - 0.02, label, size=8, va="top", ha=place, **own.marks)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(-0.02, 1.02), ylim=(0, 1.02))
    return figure


def _precision_recall(models: list[_Model], prevalence: float, is_rare: bool) -> Figure:
    def curve(own: _Model) -> tuple[np.ndarray, np.ndarray]:
        precision, recall, _ = precision_recall_curve(own.truth, own.scores, drop_intermediate=True)
        return recall, np.append(precision[:-1], precision[-2])

    corner = "upper right" if is_rare else "lower left"
    figure, axes = _curves(models, curve, corner, drawstyle="steps-post")
    axes.axhline(prevalence, **GUIDE)
    axes.set(xlabel="Sensitivity (recall)", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return figure


def _calibration(models: list[_Model], positive: str, is_rare: bool) -> Figure:
    bins = {own.name: reliability(own.truth, own.scores, own.groups, is_rare) for own in models}
    figure, axes = _curves(models, lambda own: bins[own.name], "upper left", marker="o", ms=3.5)
    for own in models[:_WITH_INTERVALS]:
        points = bins[own.name]
        axes.vlines(points.x, points.low, points.high, lw=1, **own.marks)
    axes.plot([0, 1], [0, 1], **GUIDE)
    highest = max(np.max(own, initial=0.01) for own in bins.values())
    end = min(1, 1.1 * highest) if is_rare else 1
    axes.set(xlabel=f"Predicted probability of {positive[:24]}", ylabel="Observed share")
    axes.set(xlim=(-0.02 * end, 1.02 * end), ylim=(-0.02 * end, 1.02 * end))
    return figure


def _decision(models: list[_Model], prevalence: float, is_rare: bool) -> Figure:
    risks = RISKS * min(1, 10 * prevalence) if is_rare else RISKS
    figure, axes = _curves(models, lambda own: net_benefit(own.truth, own.scores, risks), "best")
    axes.plot(risks, prevalence - (1 - prevalence) * risks / (1 - risks), **GUIDE)
    axes.axhline(0, **GUIDE)
    axes.set(xlabel="Threshold probability", ylabel="Net benefit")
    axes.set(xlim=(0, risks[-1]), ylim=(-0.15 * prevalence, 1.05 * prevalence))
    axes.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    return figure
