"""Time classical models beside a plain script: `python benchmarks/classical.py BUSI`.

Each contender is a new process that reads the data, cross-validates in five folds and refits on
all of it. The script calibrates its SVM as mammojax does, and runs its folds on all cores. On
pixels, mammojax precomputes the SVM's kernel, so the script is timed with and without that, and
the ratio is to the faster. mammojax, with a warm cache and no screening threshold, also resamples
intervals, saves the model and writes the report. The table is synthetic.
"""

import sys
import tempfile
import time
from pathlib import Path

CASES = {
    "Linear SVM, BUSI at 128 x 128": ("papers/almuttaki2025", "svm", 128),
    "Logistic regression, BUSI at 64 x 64": ("classical", "logistic_regression", 64),
    "RBF SVM, 5,690 rows": ("classical", "svm", 0),
    "AdaBoost, 5,690 rows": ("classical", "adaboost", 0),
}


def plain(data: Path, name: str, size: int) -> None:
    import cv2
    import numpy as np
    import pandas as pd
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    if size:
        paths = sorted(path for path in data.rglob("*.png") if "_mask" not in path.name)
        images = [
            cv2.resize(cv2.imread(str(p), 0), (size, size), interpolation=cv2.INTER_AREA)
            for p in paths
        ]
        X, y = (
            np.reshape(images, (len(paths), -1)) / np.float32(255),
            [p.parent.name for p in paths],
        )
    else:
        X = pd.read_csv(data)
        y = X.pop("diagnosis")
    if name == "precomputed":
        return precomputed(X.astype(float), np.array(y))
    svm = CalibratedClassifierCV(SVC(kernel="linear" if size else "rbf"), ensemble=False)
    model = {
        "svm": svm if size else make_pipeline(StandardScaler(), svm),
        "logistic_regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "adaboost": AdaBoostClassifier(),
    }[name]
    cross_val_predict(model, X, y, method="predict_proba", n_jobs=-1)
    model.fit(X, y)


def precomputed(X, y) -> None:
    """The linear SVM on one kernel matrix, which scikit-learn's calibrator cannot slice itself."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold
    from sklearn.svm import SVC

    kernel = X @ X.T
    model = CalibratedClassifierCV(SVC(kernel="precomputed"), ensemble=False)
    for train, test in StratifiedKFold().split(X, y):
        model.fit(kernel[train][:, train], y[train]).predict_proba(kernel[test][:, train])
    model.fit(kernel, y)


def main(images: Path, folder: Path) -> None:
    import subprocess

    from commands import write_table
    from common import print_header, print_row, print_setting
    from scaling import measure

    write_table(table := folder / "table.csv", 5690)
    measure(["audit", f"--data={images}", f"--workdir={folder / 'audit'}"], folder / "cache")
    print_setting("scikit-learn")
    print_header("Model and data", "mammojax s", "Script s", "Precomputed kernel s", "Ratio")
    for title, (config, name, size) in CASES.items():
        data = images if size else table
        words = [f"--config={config}", f"--only={name}", "--config.sensitivity=None"]
        places = [f"--data={data}", f"--workdir={folder / title}"]
        ours, theirs = measure(words + places, folder / "cache")[0], []
        for peer in [name, "precomputed"] if size and name == "svm" else [name]:
            start = time.perf_counter()
            subprocess.check_call([sys.executable, __file__, data, peer, str(size)])
            theirs.append(time.perf_counter() - start)
        times = [f"{seconds:.1f}" for seconds in (ours, *theirs)]
        print_row(title, *[*times, ""][:3], f"{min(theirs) / ours:.1f}")


if __name__ == "__main__":
    if sys.argv[2:]:
        plain(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(sys.argv[1]), Path(scratch))
