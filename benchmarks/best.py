"""Score `configs/best.py` beside its baselines: `python benchmarks/best.py DATA [RUNS] [SET...]`.

DATA is laid out as for reproduction.py. Each set has one run, in which all models share the folds.
"Set aside" scores only the out-of-fold predictions for the groups that set_aside.py names.
"""

import sys
from pathlib import Path

from common import print_header, print_row
from set_aside import in_breastmnist_test, set_aside

from mammojax import run
from mammojax.config import load_config
from mammojax.data import load_dataset
from mammojax.evaluation import score_models
from mammojax.report.formatting import value_and_interval

BREASTMNIST = "breastmnist/breastmnist.npz"
SETS = {
    "BUSI": "busi",
    "MIAS": "mias/all-mias",
    "BreastMNIST": BREASTMNIST,
    "WDBC": "wisconsin/wdbc.data",
}


def score(name: str, data: Path, runs: Path) -> None:
    config, path = load_config("best"), data / SETS[name]
    if name == "WDBC":
        config.models.svm = load_config("papers/zaylaa2024").models.svm
    elif name == "BreastMNIST":
        config.protocol = "paper"
    else:
        config.models.no_lesions = config.models.best.to_dict() | {"use_lesions": False}
        config.models.dinov2 = load_config("transfer").models.dinov2
        config.data.task = "abnormal" if name == "MIAS" else "classes"
    results = run(config, path, runs / f"best-{name.lower()}")

    parts = {"All": results.metrics["models"]}
    if name != "BreastMNIST":  # All its test images were set aside.
        dataset = load_dataset(path)
        forced = in_breastmnist_test(dataset, data / BREASTMNIST) if name == "BUSI" else None
        rows = results.predictions["id"].isin(dataset.ids[set_aside(dataset, forced)])
        facts = results.metrics["data"]
        classes = list(facts["classes"]), facts["positive"]
        parts["Set aside"] = score_models(
            results.predictions[rows], *classes, cross_validated=True
        )[0]
    for model in config.models:
        cells = (scores[model][key] for scores in parts.values() for key in ("accuracy", "auc"))
        print_row(name, f"`{model}`", *("{} ({})".format(*value_and_interval(c)) for c in cells))


if __name__ == "__main__":
    data, runs = map(Path, [*sys.argv[1:], "runs"][:2])
    print_header("Data", "Model", "Accuracy", "AUC", "Set aside: accuracy", "Set aside: AUC")
    for name in sys.argv[3:] or SETS:
        score(name, data, runs)
