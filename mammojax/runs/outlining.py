"""Judging a model's outlines against the annotations, once it has drawn them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from mammojax.data import Dataset
from mammojax.data.classes import span
from mammojax.data.images.annotations import Annotation, Lesions
from mammojax.data.images.outlines import Outline, borders

# A piece of a mask under this share of its largest piece is a slip of the pen, and no lesion.
_SPECK = 0.02
_BORDER_SIZE = 256


class Reference(NamedTuple):
    """What is known of each image's lesions.

    Attributes:
        spans: which of normal, benign and malignant its class covers, or None.
    """

    lesions: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> "Reference":
        labels = dataset.labels if dataset.strata is None else dataset.strata
        spans = {name: span(name) for name in set(labels)}
        return cls(dataset.lesions(), np.array([spans[name] for name in labels], object))

    def judge(self, outlines: Iterable[Outline] | None, rows: np.ndarray) -> bytes:
        """A record for each of `rows`, as JSON. It is empty if there is nothing to judge."""
        known = list(zip(self.lesions[rows], self.spans[rows], strict=True))
        if outlines is None or not any(own or kinds == {"normal"} for own, kinds in known):
            return b""
        records = [_record(outline, *own) for outline, own in zip(outlines, known, strict=True)]
        return json.dumps(records, separators=(",", ":")).encode()


def training_lesions(dataset: Dataset) -> np.ndarray:
    """Each sample's `Lesions`, or None where they are not known.

    A task may put normal images in a class with marked lesions. They then get an empty annotation,
    since their label no longer tells that they have none.
    """
    lesions, spans = Reference.of(dataset)
    marked = {label for label, own in zip(dataset.labels, lesions, strict=True) if own}
    for row, label in enumerate(dataset.labels):
        if lesions[row] is None and label in marked and spans[row] == {"normal"}:
            info = dataset.inputs.infos[row]
            lesions[row] = Lesions(Annotation(), info.height, info.width)
    return lesions


def _record(outline: Outline, lesions: Lesions | None, kinds: frozenset | None) -> dict[str, Any]:
    """`marks` has each one's score, whether it was `found`, and the lesions that it lies in."""
    annotation, dice = "normal" if kinds == {"normal"} else "none", None
    touched: list[np.ndarray] = []
    if lesions:
        size, given = (lesions.height, lesions.width), lesions.annotation
        shares = np.array([(mark.y, mark.x) for mark in outline.marks]).reshape(-1, 2)
        points = tuple((shares * size).astype(int).clip(0, np.subtract(size, 1)).T)
        drawn = replace(given, circles=(), boxes=()).mask(*size)
        if drawn.any():
            mask = outline.mask(*size)
            annotation, dice = "mask", 2 * (mask & drawn).sum() / (mask.sum() + drawn.sum())
            touched = _in_pieces(drawn, points)
        elif touched := [own[points] for own in _shapes(given, size) if own.any()]:
            annotation = "shape"
        elif given.masks and (kinds is None or "normal" in kinds):
            annotation = "normal"
    if annotation == "none":
        return {"annotation": annotation}
    return {
        "annotation": annotation,
        "dice": dice,
        "lesions": len(touched),
        "marks": [
            (float(mark.score), bool(mark.found), [n for n, own in enumerate(touched) if own[at]])
            for at, mark in enumerate(outline.marks)
        ],
        "borders": [own.round(3).tolist() for own in borders(outline.mask(*[_BORDER_SIZE] * 2))],
    }


def _in_pieces(mask: np.ndarray, points: tuple) -> list[np.ndarray]:
    """For each connected piece of the mask, which points lie in it."""
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    return [pieces[points] == own + 1 for own in np.flatnonzero(areas >= _SPECK * areas.max())]


def _shapes(given: Annotation, size: tuple[int, int]) -> Iterator[np.ndarray]:
    yield from (Annotation(circles=(own,)).mask(*size) for own in given.circles)
    yield from (Annotation(boxes=(own,)).mask(*size) for own in given.boxes)
