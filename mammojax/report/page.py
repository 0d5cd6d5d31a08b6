"""The self-contained HTML page. Templates escape all text."""

from typing import Any

import jinja2
import pandas as pd

from mammojax.report import summary

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mammojax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(summary=summary, **content)


def render_run(metrics: dict[str, Any], predictions: pd.DataFrame) -> str:
    from mammojax.report.figures import roc_figure  # Matplotlib is slow to import.

    classes = list(metrics["data"]["classes"])
    confusion = {
        model: pd.crosstab(rows["label"], rows["predicted"]).reindex(
            classes, columns=classes, fill_value=0
        )
        for model, rows in predictions.groupby("model", sort=False)
    }
    return render(
        "run.html",
        metrics=metrics,
        rows=summary.scores_by_row(metrics),
        roc=roc_figure(predictions, metrics["data"]["positive"]),
        confusion=confusion,
    )
