"""Figures as SVG, drawn from the table of predictions."""

import io
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mammojax",
    # A class may be named "$5".
    "text.parse_math": False,
}


def roc_figure(predictions: pd.DataFrame, positive: str) -> str:
    """One ROC curve for each model, pooled over its folds."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 4.4))
        axes = figure.add_axes((0.14, 0.12, 0.82, 0.85))
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
        for model, rows in predictions.groupby("model", sort=False):
            is_positive = rows["label"] == positive
            if is_positive.nunique() == 2:
                false_rate, true_rate, _ = roc_curve(is_positive, rows[f"p_{positive}"])
                axes.plot(false_rate, true_rate, label=model)
        axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
        if len(axes.lines) > 1:
            axes.legend(loc="lower right", frameon=False)
        return _svg(figure)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
