"""The self-contained HTML pages. Templates escape all text."""

import base64
from typing import Any

import cv2
import jinja2
import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.images.collection import THUMBNAIL_SIZE, resize, thumbnail
from mammojax.evaluation.breakdowns import at_level
from mammojax.report import formatting, outlines, summary
from mammojax.report.methods import methods, run_notes, threshold_sources
from mammojax.report.studies import study_of

# The audit page stays small; audit.json has everything.
_MOST_SETS, _MOST_PICTURES_IN_A_SET, _MOST_ITEMS = 200, 6, 50
_WORST_ERRORS = 6
# A subgroup with fewer samples, or fewer positives or negatives, is folded away.
_FEWEST_SAMPLES, _FEWEST_OF_A_KIND = 30, 5

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mammojax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(summary=summary, show=formatting, **content)


def render_run(
    metrics: dict[str, Any],
    predictions: pd.DataFrame,
    record: dict[str, Any],
    dataset: Dataset,
    learning: dict[str, list[np.ndarray]],
    drawn: dict[str, dict[str, str]],
    outlined: dict[str, pd.DataFrame],
) -> tuple[str, dict[str, str | bytes]]:
    """The page, and the content of each figure's files by name.

    Args:
        record: the content of config.json.
        learning: each model's learning curve on each split.
        drawn: the SVG that each model drew of itself, by caption.
        outlined: each test image's figures, for the models that outline lesions.
    """
    from mammojax.report.figures import run_figures  # Matplotlib is slow to import.

    study, labelled = study_of(metrics), (predictions, dataset.classes)
    if study.head.level != "sample":
        labelled = at_level(predictions, study.head.level, dataset.classes, str(dataset.positive))
    files, details = run_figures(study, *labelled, learning, outlined), {}
    inline = {
        name.removesuffix(".svg"): content.replace('<g id="', '<g class="')
        for name, content in files.items()
        if isinstance(content, str)
    }
    for name, rows in predictions.dropna(subset="predicted").groupby("model", sort=False):
        files |= {
            f"model-{name}-{n}.svg": svg for n, svg in enumerate(drawn[name].values(), start=1)
        }
        details[name] = {
            # An image may have a name burnt in.
            "errors": _worst_errors(rows, dataset, with_pictures=not record["names_hidden"]),
            "error_count": int((rows["label"] != rows["predicted"]).sum()),
            "scored": len(rows),
            # As images, so that their ids and styles stay apart from the page's.
            "drawn": {
                caption: _data_url("svg+xml", svg.encode()) for caption, svg in drawn[name].items()
            },
        }
    examples = {name: outlines.examples(images) for name, images in outlined.items()}
    cases = (case for own in examples.values() for shown in own.values() for case in shown)
    for case in () if record["names_hidden"] else cases:
        case["url"] = picture_url(outlines.picture(case, dataset), THUMBNAIL_SIZE)
    html = render(
        "run.html",
        outlines=outlines,
        examples=examples,
        study=study,
        head=study.head,
        metrics=metrics,
        data=metrics["data"],
        record=record,
        figures=inline,
        details=details,
        subgroups=_by_size(metrics),
        methods=methods(metrics, record, metrics["predictors"]["images"]),
        notes=outlines.describe_outlines(metrics) + run_notes(metrics),
        threshold_sources=threshold_sources(metrics["screening"]),
    )
    return html, files


def render_audit(findings: dict[str, Any], dataset: Dataset, duplicates: list[np.ndarray]) -> str:
    infos = dataset.inputs.infos
    pictures = [
        {
            "conflict": len(set(dataset.labels[rows])) > 1,
            "more": max(0, len(rows) - _MOST_PICTURES_IN_A_SET),
            "pictures": [
                {
                    "id": dataset.ids[row],
                    "label": dataset.labels[row],
                    "url": picture_url(thumbnail(infos[row]), 128),
                }
                for row in rows[:_MOST_PICTURES_IN_A_SET]
            ],
        }
        for rows in duplicates[:_MOST_SETS]
        if infos
    ]
    return render("audit.html", findings=findings, pictures=pictures, most=_MOST_ITEMS)


def picture_url(picture: np.ndarray, size: int = 192) -> str:
    """A uint8 picture, grey or BGR, at `size` pixels on its longer side."""
    height, width = (max(1, side * size // max(picture.shape[:2])) for side in picture.shape[:2])
    _, jpeg = cv2.imencode(".jpg", resize(picture, height, width), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return _data_url("jpeg", jpeg.tobytes())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _by_size(metrics: dict[str, Any]) -> dict[str, tuple[list[Any], list[Any]]]:
    """Each subgroup column's (value, results): the large ones, and the small. Sites stand apart."""
    columns: dict[str, tuple[list[Any], list[Any]]] = {}
    for column, parts in metrics["subgroups"].items():
        if (
            metrics["per_site"]
            and parts.keys() == metrics["per_site"]["sites"].keys()
            and "site" in column.lower()
        ):
            continue
        columns[column] = [], []
        for value, own in parts.items():
            rarer = min(own["positives"], own["samples"] - own["positives"])
            is_small = own["samples"] < _FEWEST_SAMPLES or rarer < _FEWEST_OF_A_KIND
            columns[column][is_small].append((value, own))
    return columns


def _worst_errors(
    rows: pd.DataFrame, dataset: Dataset, with_pictures: bool
) -> list[dict[str, Any]]:
    """The wrong answers that gave the true class the least probability."""
    wrong = rows[(rows["label"] != rows["predicted"]) & rows[f"p_{dataset.positive}"].notna()]
    probabilities = wrong[[f"p_{name}" for name in dataset.classes]].to_numpy()
    of_truth = probabilities[
        np.arange(len(wrong)), pd.Index(dataset.classes).get_indexer(wrong["label"])
    ]
    worst = wrong[["id", "label", "predicted"]].assign(p=probabilities.max(axis=1))
    errors = (
        worst.iloc[np.argsort(of_truth, kind="stable")]
        .drop_duplicates("id")[:_WORST_ERRORS]
        .to_dict("records")
    )
    if with_pictures and dataset.inputs.has_images:
        for error in errors:
            info = dataset.inputs.infos[int(np.argmax(dataset.ids == error["id"]))]
            error["url"] = picture_url(thumbnail(info))
    return errors
