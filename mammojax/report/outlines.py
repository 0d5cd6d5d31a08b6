"""Lesion outlines in words and in pictures."""

from typing import Any

import cv2
import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.images.collection import thumbnail
from mammojax.data.images.outlines import borders
from mammojax.evaluation.lesions import LESION_METRICS
from mammojax.report.formatting import in_words, joined, title

_SHOWN = 6
# Blue and orange, as BGR.
_ANNOTATED, _PREDICTED = (255, 190, 70), (0, 150, 255)
_KINDS = {
    "mask": "with a mask",
    "shape": "with circles or boxes",
    "normal": "normal",
    "none": "without annotation, which are not scored",
}
METHOD = (
    "Dice is the mean over the images with a mask, at their own size. A lesion is hit if a mark's "
    "point lies in it, and a mark in no lesion is false. Circles and boxes are scored by hits "
    "alone."
)


def describe_images(facts: dict[str, Any]) -> str:
    kinds = [f"{count} {_KINDS[kind]}" for kind, count in facts["images"].items() if count]
    return f"{facts['lesions']} lesion(s). Images: {joined(kinds)}."


def describe_outlines(metrics: dict[str, Any]) -> list[str]:
    """A line for each model that outlines lesions."""
    return [
        f"Outlines of {name}. "
        + "; ".join(
            f"{title(key)}: {in_words(scores[key])}"
            for key in LESION_METRICS
            if scores[key]["value"] is not None
        )
        + "."
        for name, scores in metrics["models"].items()
        if name in metrics.get("outlines", {})
    ]


def examples(images: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """One model's best and worst images by caption: by Dice, or else by hits and false marks."""
    once = images.drop_duplicates("id")
    marked, normal = once[once["lesions"].fillna(0) > 0], once[once["annotation"] == "normal"]
    marked = marked.dropna(subset="dice") if marked["dice"].notna().any() else marked
    ranked = marked.assign(missed=1 - marked["hits"] / marked["lesions"]).sort_values(
        ["dice", "missed", "false_marks"], ascending=[False, True, True], kind="stable"
    )
    alarms = normal[normal["false_lesion"] > 0]
    surest = np.argsort([-max(own, default=[0])[0] for own in alarms["marks"]], kind="stable")
    best = min(_SHOWN, (len(ranked) + 1) // 2)
    chosen = {
        "The best outlines": ranked[:best],
        "The worst outlines": ranked[best:][::-1][:_SHOWN],
        "The surest false lesions on normal images": alarms.iloc[surest[:_SHOWN]],
    }
    return {caption: rows.to_dict("records") for caption, rows in chosen.items() if len(rows)}


def picture(example: dict[str, Any], dataset: Dataset) -> np.ndarray:
    """The image in BGR, with the borders of its annotation and of the model's outline."""
    row = int(np.argmax(dataset.ids == example["id"]))
    info = dataset.inputs.infos[row]
    canvas = cv2.cvtColor(np.array(thumbnail(info)), cv2.COLOR_GRAY2BGR)
    annotation = dataset.annotations[row] if dataset.annotations else None
    given = borders(annotation.mask(info.height, info.width)) if annotation else []
    for polygons, colour in ((given, _ANNOTATED), (example["borders"], _PREDICTED)):
        points = [np.multiply(own, canvas.shape[1::-1]).astype(np.int32) for own in polygons]
        cv2.polylines(canvas, points, True, colour, 2, cv2.LINE_AA)
    return canvas
