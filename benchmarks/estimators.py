"""Time each estimator's `fit` and `predict`: `python benchmarks/estimators.py [NAME...]`.

Each cell gives the first call in a new process, which compiles, and then the same call again.
Imports are not timed. Tables are synthetic, with 30 columns; images are the phantom's. Networks of
images train for one epoch, and all else has its defaults.
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from common import print_header, print_row, print_setting
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from mammojax import estimators as ours
from mammojax.data.images.collection import resize
from mammojax.data.readers.phantom import phantom

ROWS, IMAGES = (569, 5690), (48, 480)
# The side of its images, or None for a table, and the arguments.
CASES: dict[str, tuple[int | None, Callable[[], dict[str, Any]]]] = {
    "AveragingClassifier": (
        None,
        lambda: {"members": {"a": LogisticRegression(), "b": ours.KANClassifier()}},
    ),
    "CNNClassifier": (128, lambda: {"epochs": 1}),
    "FineTunedClassifier": (128, lambda: {"epochs": 1}),
    "HybridClassifier": (
        128,
        lambda: {
            "network": ours.CNNClassifier(epochs=1),
            "heads": {"a": RandomForestClassifier(50)},
        },
    ),
    "PatchClassifier": (192, lambda: {"films": False}),
    "RegionClassifier": (192, lambda: {"estimator": ours.RBFNNClassifier()}),
    "ScreeningClassifier": (
        None,
        lambda: {"screen": RandomForestClassifier(), "confirm": ours.KANClassifier()},
    ),
}


def measure(name: str, large: bool) -> None:
    side, arguments = CASES.get(name, (None, dict))
    if side:
        entries = phantom(IMAGES[large] // 2).entries
        X = np.stack([resize(entry.source.load(), side, side) for entry in entries]) / 255
        y = np.array([entry.label for entry in entries])
    else:
        X, y = make_classification(ROWS[large], 30, n_informative=10, random_state=0)
    model = getattr(ours, name)(**arguments())
    apply = model.predict if hasattr(model, "predict") else model.transform
    for call in (lambda: model.fit(X, y), lambda: apply(X)):
        print(" / ".join(f"{timeit.timeit(call, number=1):.2f}" for _ in range(2)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure(sys.argv[2], sys.argv[3] == "large")
        sys.exit()
    print_setting("scikit-learn")
    print_header("Estimator", "Small: fit", "Predict", "Large: fit", "Predict")
    for name in sys.argv[1:] or ours.MODULES:
        calls = ([sys.executable, __file__, "--child", name, size] for size in ("small", "large"))
        lines = (subprocess.check_output(call, text=True).splitlines() for call in calls)
        print_row(f"`{name}`", *(line for own in lines for line in own))
