"""The self-contained HTML page. Templates escape all text."""

import base64
from typing import Any

import cv2
import jinja2
import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.images import ImageInfo, Images, resize, thumbnail
from mammojax.report import summary

# The audit page stays small; audit.json has everything.
_MOST_SETS, _MOST_PICTURES_IN_A_SET, _MOST_ITEMS = 200, 6, 50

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


def render_audit(findings: dict[str, Any], dataset: Dataset, duplicates: list[np.ndarray]) -> str:
    infos = dataset.inputs.infos if isinstance(dataset.inputs, Images) else []
    pictures = [
        {
            "conflict": len(set(dataset.labels[rows])) > 1,
            "more": max(0, len(rows) - _MOST_PICTURES_IN_A_SET),
            "pictures": [
                {"id": dataset.ids[row], "label": dataset.labels[row], "url": _data_url(infos[row])}
                for row in rows[:_MOST_PICTURES_IN_A_SET]
            ],
        }
        for rows in duplicates[:_MOST_SETS]
        if infos
    ]
    return render("audit.html", findings=findings, pictures=pictures, most=_MOST_ITEMS)


def _data_url(info: ImageInfo) -> str:
    picture = thumbnail(info)
    height, width = (max(1, side * 128 // max(picture.shape)) for side in picture.shape)
    _, jpeg = cv2.imencode(".jpg", resize(picture, height, width), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
