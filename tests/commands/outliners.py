"""Synthetic scans with masks, and small estimators that outline their bright spots."""

import cv2
import numpy as np
from pictures import texture, write
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from mammojax.config import base_config
from mammojax.estimators.protocols import Outline
from mammojax.estimators.tags import TakesImages

CLASSES = "normal", "benign", "malignant"


def write_scans(root, seeds):
    """Each has a size of its own. Some lesions are faint, and some bright spots are no lesion."""
    for seed in seeds:
        rng, label = np.random.default_rng(seed), CLASSES[seed % 3]
        height, width = (int(side) for side in rng.integers(60, 90, 2))
        image, mask = texture(seed, height, width) // 2, np.zeros((height, width), np.uint8)
        centre, radius = (int(rng.integers(14, 26)), int(rng.integers(14, 44))), 2 + 4 * (seed % 3)
        if label != "normal":
            cv2.circle(mask, centre, radius, 255, -1)
            image[mask > 0] += np.uint8(128 if seed % 5 else 0)
            mask = np.roll(mask, seed % 4, axis=0)
        if seed % 4 == 0:
            image[5:15, -14:-4] = 255
        write(root / label / f"scan{seed}.png", image)
        write(root / label / f"scan{seed}_mask.png", mask)
    return root


class BrightSpots(TakesImages, ClassifierMixin, BaseEstimator):
    def __init__(self, level=0.52, start_from=None):
        self.level = level
        self.start_from = start_from

    def fit(self, X, y, lesions=None):
        self.classes_ = np.unique(y)
        self.outlines_ = lesions is not None and any(own is not None for own in lesions)
        self.generation_ = self.start_from.estimator.generation_ + 1 if self.start_from else 0
        self.head_ = LogisticRegression().fit(self._areas(X), y)
        return self

    def _areas(self, X):
        return 100 * (np.asarray(X) > self.level).mean(axis=(1, 2))[:, None]

    def predict_proba(self, X):
        return self.head_.predict_proba(self._areas(X))

    def predict(self, X):
        return self.head_.predict(self._areas(X))

    def outlines(self, X):
        return (Outline.of(own, self.level) for own in np.asarray(X)) if self.outlines_ else None


def spots_config(**keys):
    config = base_config()
    config.update({"folds": 2, "sensitivity": None} | keys)
    config.models.spots = {"estimator": BrightSpots, "image_size": 64}
    return config
