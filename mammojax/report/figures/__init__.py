"""A run's figures. Matplotlib is slow to import, so this package waits until a report is drawn."""

import warnings

import matplotlib
import numpy as np
import pandas as pd

from mammojax.report.figures.canvas import STYLE
from mammojax.report.figures.confusion import confusion_figure
from mammojax.report.figures.curves import curve_figures
from mammojax.report.figures.flow import flow_figure
from mammojax.report.figures.lesions import froc_figure
from mammojax.report.figures.training import cost_figure, learning_figure
from mammojax.report.studies.base import Study
from mammojax.report.svg import as_pdf, as_svg


def run_figures(
    study: Study,
    predictions: pd.DataFrame,
    classes: list[str],
    learning: dict[str, list[np.ndarray]],
    outlined: dict[str, pd.DataFrame],
) -> dict[str, str | bytes]:
    """Each figure as SVG and as PDF, by file name.

    Args:
        predictions: at the headline's level.
        learning: each model's learning curve on each split.
        outlined: each test image's figures, for the models that outline lesions.
    """
    metrics, files = study.metrics, dict[str, str | bytes]()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A browser has fonts for more scripts than Matplotlib does.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figures = study.figures() | curve_figures(study.head, predictions)
        figures["flow"] = flow_figure(study)
        if len(metrics["costs"]) > 1:
            figures["cost"] = cost_figure(study.head)
        if marked := {name: own for name, own in outlined.items() if own["lesions"].sum()}:
            figures["froc"] = froc_figure(study.head, marked)
        for name, rows in predictions.dropna(subset="predicted").groupby("model", sort=False):
            figures[f"confusion-{name}"] = confusion_figure(rows, classes)
        for name, curves in learning.items():
            if any(map(len, curves)):
                figures[f"learning-{name}"] = learning_figure(curves)
        for name, figure in figures.items():
            files[f"{name}.svg"] = as_svg(figure, metrics["data"]["synthetic"])
            files[f"{name}.pdf"] = as_pdf(figure)
    return files
