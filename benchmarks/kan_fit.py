"""Time five fits on WDBC beside pykan: `python benchmarks/kan_fit.py`.

Both train a network with one hidden layer of 16 on the same five folds, each in a new process with
no cache of compilations. The clock covers scaling, fitting and predicting, and not the imports.
pykan runs with `.speed()`, Adam and 200 full-batch steps, and without grid updates.
"""

import contextlib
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


def mammojax() -> FitPredict:
    from mammojax.estimators import KANClassifier

    return lambda X, y, test: KANClassifier(random_state=0).fit(X, y).predict_proba(test)[:, 1]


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
            model.fit(data, opt="Adam", lr=0.01, steps=200, loss_fn=loss, update_grid=False)
        return torch.sigmoid(model(test_inputs))[:, 0].detach().cpu().numpy()

    return fit_predict


CONTENDERS = {"mammojax": mammojax, "pykan": pykan}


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


def main() -> None:
    print_setting("pykan", "torch")
    runs = {name: [] for name in list(CONTENDERS)[: 2 if has("pykan") and torch_device() else 1]}
    for name in [*runs] * 3:
        output = subprocess.check_output([sys.executable, __file__, name], text=True)
        runs[name].append(json.loads(output.splitlines()[-1]))
    medians = {name: np.median(results, axis=0) for name, results in runs.items()}
    print_header("Library", "Seconds", "Accuracy", "AUC", "Log loss")
    for name, figures in medians.items():
        print_row(name, *(f"{figure:.3f}" for figure in figures))
    if "pykan" in medians:
        print(f"\npykan takes {medians['pykan'][0] / medians['mammojax'][0]:.1f}x as long.")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1]))) if sys.argv[1:] else main()
