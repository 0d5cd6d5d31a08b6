"""Augmented copies like Mammogram Mastery's, where each has one change. The strengths are ours."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from mammojax.data.dataset import Dataset
from mammojax.data.images.collection import Images, require_readable, survey
from mammojax.data.images.sources import LoadedSource

# Copies are made at least this large, so that a small model's resize hides the interpolation.
_SMALLEST = 128


def _moved(image: np.ndarray, degrees: float, scale: float) -> np.ndarray:
    middle = (len(image) - 1) / 2
    return cv2.warpAffine(
        image, cv2.getRotationMatrix2D((middle, middle), degrees, scale), image.shape
    )


def _warped(image: np.ndarray, rng: np.random.Generator, knots: int, reach: float) -> np.ndarray:
    """Moved by shifts that are drawn on a grid of `knots` a side, as shares of the image's side."""
    shifts = rng.normal(0, reach * len(image), (knots, knots, 2)).astype(np.float32)
    places = np.indices(image.shape, np.float32).T + cv2.resize(shifts, image.shape)
    return cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR)


def _tilted(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * len(image)
    moved = corners + rng.normal(0, 0.04 * len(image), corners.shape).astype(np.float32)
    return cv2.warpPerspective(image, cv2.getPerspectiveTransform(corners, moved), image.shape)


def _coarser(image: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(cv2.resize(image, None, fx=scale, fy=scale), image.shape)


CHANGES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "flip": lambda x, rng: x[:, ::-1],
    "rotate": lambda x, rng: _moved(x, rng.uniform(-20, 20), 1),
    "crop": lambda x, rng: _moved(x, 0, rng.uniform(1, 1.2)),
    "blur": lambda x, rng: cv2.GaussianBlur(x, (0, 0), rng.uniform(0.5, 1.5)),
    "noise": lambda x, rng: x + rng.normal(0, 0.03, x.shape),
    "dropout": lambda x, rng: x * (rng.random(x.shape) > 0.05),
    "contrast": lambda x, rng: 0.5 + (x - 0.5) * rng.uniform(0.8, 1.2),
    "brightness": lambda x, rng: x * rng.uniform(0.8, 1.2),
    "resize": lambda x, rng: _coarser(x, rng.uniform(0.5, 0.9)),
    "elastic": lambda x, rng: _warped(x, rng, 16, 0.01),
    "piecewise": lambda x, rng: _warped(x, rng, 4, 0.03),
    "perspective": _tilted,
}


def with_copies(
    dataset: Dataset, changes: Sequence[str], sizes: Sequence[int], seed: int
) -> Dataset:
    """A data set of images, and after them a copy of each for each of `changes`."""
    given = dataset.inputs.as_images(dataset.name)
    images = given.resized(max(*sizes, _SMALLEST))

    def copy(row: int, number: int) -> np.ndarray:
        original, rng = np.asarray(images[row])[0], np.random.default_rng([seed, row, number])
        return CHANGES[changes[number]](original, rng).clip(0, 1).astype(np.float32)

    made = [(row, number) for row in range(len(dataset)) for number in range(len(changes))]
    ids = [f"{dataset.ids[row]}#{number + 1}" for row, number in made]
    sources: list[Any] = [
        LoadedSource(
            name,
            f"{images.digests[row]} {images.gains[row]} {images.size} {seed} {row} {number} "
            f"{changes[number]}",
            functools.partial(copy, row, number),
        )
        for name, (row, number) in zip(ids, made, strict=True)
    ]
    infos = require_readable(survey(sources, sizes))
    originals = np.array([*range(len(dataset)), *(row for row, _ in made)])
    return replace(
        dataset.rows(originals),
        inputs=Images(given.sources + sources, given.infos + infos, given.depth),
        ids=np.array([*dataset.ids, *ids], object),
        originals=originals,
    )
