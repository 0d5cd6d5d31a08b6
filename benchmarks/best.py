"""Score `configs/best.py`: `python benchmarks/best.py DATA [RUNS] [STUDY...] [--baselines]`.

DATA holds the folders of `SETS`. "Set aside" scores only the groups that set_aside.py names. The
baselines share the folds: `PatchClassifier`, a frozen DINOv2, and `best` without annotations.
"""

import argparse
import functools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from common import print_header, print_row
from set_aside import in_breastmnist_test, set_aside

from mammojax import evaluate, run
from mammojax.config import load_config
from mammojax.data import load_dataset
from mammojax.evaluation import score_models
from mammojax.evaluation.breakdowns import at_level
from mammojax.evaluation.lesions import score_lesions
from mammojax.report.formatting import value_and_interval
from mammojax.runs.results import Results

BREASTMNIST = "breastmnist/breastmnist.npz"
SETS = {
    "BUSI": "busi",
    "BUS-UCLM": "bus-uclm",
    "MIAS": "mias/all-mias",
    "RSNA": "rsna",
    "BreastMNIST": BREASTMNIST,
    "WDBC": "wisconsin/wdbc.data",
}
# The set that each study trains on, the set that it is scored on, its protocol and its metrics.
STUDIES = {
    "BUSI": ("BUSI", "BUSI", "grouped", "accuracy auc dice false_lesion_rate"),
    "BUSI-to-UCLM": ("BUSI", "BUS-UCLM", "grouped", "accuracy auc dice false_lesion_rate"),
    "MIAS": ("MIAS", "MIAS", "grouped", "auc lesion_hit_rate false_marks_per_image"),
    "RSNA": ("RSNA", "RSNA", "grouped", "auc"),
    "RSNA-sites": ("RSNA", "RSNA", "sites", "auc"),
    "BreastMNIST": ("BreastMNIST", "BreastMNIST", "paper", "accuracy auc"),
    "WDBC": ("WDBC", "WDBC", "grouped", "accuracy auc"),
}


@functools.cache
def trained(name: str, protocol: str, data: Path, runs: Path, baselines: bool) -> Results:
    config = load_config("best")
    config.protocol, config.data.task = protocol, "abnormal" if name == "MIAS" else "classes"
    if baselines and name == "WDBC":
        config.models.svm = load_config("papers/zaylaa2024").models.svm
    elif baselines:
        config.models.patches = {"estimator": "PatchClassifier", "image_size": 896}
        config.models.dinov2 = load_config("transfer").models.dinov2
        if name in ("BUSI", "MIAS"):
            config.models.no_lesions = config.models.best.to_dict() | {"use_lesions": False}
    start = time.perf_counter()
    results = run(config, data / SETS[name], runs / f"best-{name.lower()}-{protocol}")
    print(f"{name}, {protocol}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return results


@functools.cache
def ids_set_aside(name: str, data: Path) -> set[str]:
    dataset = load_dataset(data / SETS[name])
    if name == "BreastMNIST":
        return set(dataset.ids[dataset.official_split == "test"])
    forced = in_breastmnist_test(dataset, data / BREASTMNIST) if name == "BUSI" else None
    return set(dataset.ids[set_aside(dataset, forced)])


def scores(
    results: Results, ids: set[str], cross_validated: bool, by_breast: bool
) -> dict[str, dict[str, Any]]:
    """Each model's metrics on some of the samples."""
    rows, facts = results.predictions[results.predictions["id"].isin(ids)], results.metrics["data"]
    classes, positive = list(facts["classes"]), facts["positive"]
    if by_breast:
        rows, classes = at_level(rows, "breast", classes, positive)
    models = score_models(rows, classes, positive, 0, cross_validated, headlines_only=True)[0]
    if (path := results.workdir / "outlines.csv").exists():
        outlined = pd.read_csv(path)
        for model, own in outlined[outlined["id"].isin(ids)].groupby("model"):
            models[model] |= score_lesions(own, 0, cross_validated)
    return models


def rows_of(study: str, data: Path, runs: Path, baselines: bool) -> Iterator[tuple[str, ...]]:
    source, target, protocol, metrics = STUDIES[study]
    results = trained(source, protocol, data, runs, baselines)
    for model in results.metrics["models"]:
        own = results
        if target != source:
            saved = results.workdir / "models" / model
            own = evaluate(saved, data / SETS[target], runs / f"{model}-{study.lower()}")
        tested = own.predictions
        parts = {study: tested}
        if protocol == "sites":
            parts = {f"{study}, tested on {site}": rows for site, rows in tested.groupby("site")}
        for name, rows in parts.items():
            subsets = set(rows["id"]), set(rows["id"]) & ids_set_aside(target, data)
            folded = protocol == "grouped" and target == source
            found = [scores(own, ids, folded, target == "RSNA")[model] for ids in subsets]
            for metric in (metric for metric in metrics.split() if metric in found[0]):
                cells = ("{} ({})".format(*value_and_interval(one[metric])) for one in found)
                yield name, f"`{model}`", metric, *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="?", default=Path("runs"))
    parser.add_argument("studies", nargs="*", help=", ".join(STUDIES))
    parser.add_argument("--baselines", action="store_true")
    given = parser.parse_args()
    print_header("Study", "Model", "Metric", "All", "Set aside")
    for study in given.studies or STUDIES:
        for row in rows_of(study, given.data, given.runs, given.baselines):
            print_row(*row)
