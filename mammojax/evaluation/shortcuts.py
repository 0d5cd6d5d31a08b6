"""What an image's circumstances predict without its tissue: size, device, marks and the like."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd

from mammojax.data import Dataset
from mammojax.data.images.collection import ImageInfo, resize, thumbnail
from mammojax.files.cache import cache_path, cached_array
from mammojax.parallel import in_parallel
from mammojax.selection.splits import Split

_GRID, _TREES, _MOST_CODES = 3, 50, 30
# A few coarse cues need no more samples in a tree than this.
_MOST_IN_A_TREE = 4000
# A mark is a thin stroke that is this much brighter than its ground, of 255.
_RISE = 90
# Images have a background if this share of their pixels has nearly one value.
_LEAST_BACKGROUND, _TOLERANCE = 0.05, 6


def shortcut_cues(dataset: Dataset) -> dict[str, np.ndarray]:
    """A (samples, features) matrix for each kind of cue that varies. A table has none."""
    if not (infos := dataset.inputs.infos):
        return {}
    marks, outside = np.split(np.array(list(in_parallel(_picture_cues, infos))), [_GRID**2], axis=1)
    cues = {
        "size": np.array([(own.height, own.width, own.height / own.width) for own in infos]),
        "bit depth": np.array([[own.guessed_depth or own.bits] for own in infos]),
        "device": _one_hot([own.device for own in infos]),
        "site": _one_hot([own.site for own in infos] if dataset.sites is None else dataset.sites),
        "marks and colour": np.column_stack([marks, [own.colour for own in infos]]),
        "pixels outside the tissue": outside,
        **{f"column {name}": _one_hot(values) for name, values in dataset.context.items()},
    }
    return {name: values for name, values in cues.items() if np.ptp(values, axis=0).any()}


def shortcut_probabilities(
    cues: Sequence[np.ndarray], dataset: Dataset, splits: Sequence[Split], seed: int
) -> list[np.ndarray]:
    """For each split, what a forest on `cues` answers for its test samples."""
    from sklearn.ensemble import RandomForestClassifier  # Slow to import.

    X, y = np.hstack([np.zeros((len(dataset), 1)), *cues]), dataset.labels.astype(str)

    def answer(split: Split) -> np.ndarray:
        most = _MOST_IN_A_TREE if len(split.train) > _MOST_IN_A_TREE else None
        forest = RandomForestClassifier(
            _TREES, min_samples_leaf=3, max_samples=most, random_state=seed
        )
        probabilities = forest.fit(X[split.train], y[split.train]).predict_proba(X[split.test])
        # No class is ruled out, which would make the log loss infinite.
        return 0.99 * probabilities + 0.01 / probabilities.shape[1]

    return list(in_parallel(answer, splits))


def _one_hot(values: Sequence | np.ndarray) -> np.ndarray:
    codes = pd.factorize(np.array(values, object))[0] + 1
    return (codes[:, None] == np.argsort(-np.bincount(codes))[:_MOST_CODES]).astype(float)


def _picture_cues(info: ImageInfo) -> np.ndarray:
    path = cache_path(info.digest, "shortcuts.npy", (__name__,))
    return cached_array(
        path, lambda: np.hstack([_marks(small := thumbnail(info)), _outside(small)])
    )


def _marks(image: np.ndarray) -> np.ndarray:
    """The share of text and calipers in each cell of a grid."""
    rise = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8))
    return resize((rise > _RISE).astype(np.float32), _GRID, _GRID).ravel()


def _outside(image: np.ndarray) -> np.ndarray:
    """The background's level and share, and what lies on it: labels, panels and pictograms."""
    level = int(np.bincount(image.ravel()).argmax())
    contrast = cv2.absdiff(image, np.full_like(image, level))
    tissue = cv2.morphologyEx(
        (contrast > _TOLERANCE).view("u1"), cv2.MORPH_OPEN, np.ones((5, 5), "u1")
    )
    outlines = cv2.findContours(tissue, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    inside = np.zeros_like(image)
    if outlines:
        # The hull keeps a lesion's dark shadow inside.
        hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
        inside = cv2.dilate(cv2.fillConvexPoly(inside, hull, 1), np.ones((7, 7), np.uint8))
    is_outside = inside == 0
    if np.mean(is_outside & (contrast <= _TOLERANCE)) < _LEAST_BACKGROUND:
        return np.zeros(3 + _GRID**2)
    by_cell = resize((contrast * is_outside).astype("f4"), _GRID, _GRID).ravel()
    return np.array([level, is_outside.mean(), contrast[is_outside].std(), *by_cell])
