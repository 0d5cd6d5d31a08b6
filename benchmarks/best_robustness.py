"""How `configs/best.py` takes changed images: `python benchmarks/best_robustness.py DATA`.

It trains on BUSI without the groups set aside, and scores every third image of those under each
change. The calipers and text are drawn on every image, whatever its class.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from best import BREASTMNIST
from common import print_header, print_row
from set_aside import in_breastmnist_test, set_aside
from sklearn.metrics import roc_auc_score

from mammojax.data import load_dataset
from mammojax.data.images.collection import resize
from mammojax.estimators import LesionClassifier
from mammojax.training import cache_compilations

SIZE = 896
RNG = np.random.default_rng(0)


def marked(image: np.ndarray) -> np.ndarray:
    image = image.copy()
    x, y = RNG.integers(250, 500, 2).tolist()
    for dx, dy in ((-120, 0), (120, 0), (0, -80), (0, 80)):
        cv2.drawMarker(image, (x + dx, y + dy), 1.0, cv2.MARKER_CROSS, 32, 4)
    text = cv2.putText(np.zeros(image.shape, np.uint8), "RT UOQ", (100, 780), 0, 1.5, 255, 4)
    return np.maximum(image, text / np.float32(255))


CHANGES = {
    "Half the resolution": lambda image: resize(image, 128, 128),
    "Gamma 0.7": lambda image: image**0.7,
    "Cropped to 80% a side": lambda image: image[45:-135, 90:-90],
    "Calipers and text": marked,
}

if __name__ == "__main__":
    data = Path(sys.argv[1])
    busi = load_dataset(data / "busi")
    aside = set_aside(busi, in_breastmnist_test(busi, data / BREASTMNIST))
    X, train, test = busi.inputs.resized(SIZE), np.flatnonzero(~aside), np.flatnonzero(aside)[::3]
    cache_compilations()
    model = LesionClassifier(random_state=0)
    model.fit(X[train], busi.labels[train], busi.groups[train], busi.lesions()[train])
    truth, before = busi.labels[test], model.predict(X[test])
    print_header("Change", "Accuracy", "Malignant AUC", "Same answer")
    for name, change in {"None": None, **CHANGES}.items():
        images = X[test]
        if change:
            images = np.clip(
                [resize(change(image), SIZE, SIZE) for image in np.asarray(images)], 0, 1
            )
        p = model.predict_proba(images)
        answers = model.classes_[p.argmax(axis=1)]
        figures = answers == truth, roc_auc_score(truth == "malignant", p[:, 1]), answers == before
        print_row(name, *(f"{np.mean(figure):.3f}" for figure in figures))
