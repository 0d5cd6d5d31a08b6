"""Time five fits on WDBC beside pykan: `python benchmarks/kan_fit.py`.

Both train a network with one hidden layer of 16 on the same five folds, each in a new process with
no cache of compilations. The clock covers scaling, fitting and predicting, and not the imports.
Both make 200 full-batch passes with Adam and no validation set; pykan runs with `.speed()` and
without grid updates. `defaults` is `KANClassifier()`, which makes fewer passes, so it has no ratio.

`python benchmarks/kan_fit.py regressor` times a new process's first `KANRegressor()` on all 569
rows, where the first column is predicted from the other 29.
"""

import contextlib
import functools
import io
import json
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from common import has, print_header, print_row, print_setting, torch_device
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

from mammojax.data import load_dataset
from mammojax.selection.splits import protocol_splits

FitPredict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
PASSES, RATE = 200, 0.01
EQUAL_PASSES = {
    "epochs": PASSES,
    "batch_size": None,
    "learning_rate": RATE,
    "validation_fraction": 0.0,
}


def mammojax(options: dict) -> FitPredict:
    from mammojax.estimators import KANClassifier

    model = KANClassifier(**options, random_state=0)
    return lambda X, y, test: model.fit(X, y).predict_proba(test)[:, 1]


def pykan() -> FitPredict:
    import torch
    from kan import KAN

    device = torch_device()

    def fit_predict(X: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
        scaler = StandardScaler().fit(X)
        inputs, test_inputs = (
            torch.tensor(scaler.transform(part), device=device).float() for part in (X, test)
        )
        labels = torch.tensor(y, device=device).float()[:, None]
        # pykan scores its test set at every step, so that is given a single row.
        data = {"train_input": inputs, "train_label": labels}
        data |= {"test_input": inputs[:1], "test_label": labels[:1]}
        options = {"grid": 5, "k": 3, "grid_range": [-3, 3], "auto_save": False}
        model = KAN([X.shape[1], 16, 1], device=device, **options).speed()
        loss = torch.nn.BCEWithLogitsLoss()
        with contextlib.redirect_stderr(io.StringIO()):
            model.fit(data, opt="Adam", lr=RATE, steps=PASSES, loss_fn=loss, update_grid=False)
        return torch.sigmoid(model(test_inputs))[:, 0].detach().cpu().numpy()

    return fit_predict


CONTENDERS = {
    "defaults": functools.partial(mammojax, {}),
    "mammojax": functools.partial(mammojax, EQUAL_PASSES),
    "pykan": pykan,
}


def measure(name: str) -> list[float]:
    fit_predict = CONTENDERS[name]()
    dataset = load_dataset("wdbc")
    X, y = dataset.inputs.values, dataset.labels == "malignant"
    splits = protocol_splits(dataset, "grouped", folds=5, repeats=1, test_size=None, seed=0)
    p = np.empty(len(y))
    start = time.perf_counter()
    for split in splits:
        p[split.test] = fit_predict(X[split.train], y[split.train], X[split.test])
    seconds = time.perf_counter() - start
    return [seconds, accuracy_score(y, p > 0.5), roc_auc_score(y, p), log_loss(y, p)]


def time_regressor() -> float:
    from mammojax.estimators import KANRegressor

    table = np.asarray(load_dataset("wdbc").inputs.values)
    start = time.perf_counter()
    KANRegressor(random_state=0).fit(table[:, 1:], table[:, 0])
    return time.perf_counter() - start


def main() -> None:
    print_setting("pykan", "torch")
    runs = {name: [] for name in list(CONTENDERS)[: 3 if has("pykan") and torch_device() else 2]}
    for name in [*runs] * 3:
        output = subprocess.check_output([sys.executable, __file__, name], text=True)
        runs[name].append(json.loads(output.splitlines()[-1]))
    medians = {name: np.median(results, axis=0) for name, results in runs.items()}
    print_header("Library", "Seconds", "Accuracy", "AUC", "Log loss")
    for name, figures in medians.items():
        print_row(name, *(f"{figure:.3f}" for figure in figures))
    if "pykan" in medians:
        times = medians["pykan"][0] / medians["mammojax"][0]
        print(f"\nAt equal passes, pykan takes {times:.1f}x as long.")


if __name__ == "__main__":
    if sys.argv[1:] == ["regressor"]:
        print(f"{time_regressor():.2f} s")
    else:
        print(json.dumps(measure(sys.argv[1]))) if sys.argv[1:] else main()
