"""Score the region chain: `python benchmarks/regions.py DATA [masses] [films] [others]`.

DATA holds mias/all-mias/, busi/ and breastmnist/. `masses` scores the candidate regions. `films`
scores a grouped run on MIAS, for odd and even patients apart, made unless `--workdir` has it.
`others` cross-validates on MIAS's crops, and on the part of BUSI that set_aside.py leaves.
Intervals come from 2,000 resamples of groups.

A hit has its centroid inside the lesion's circle, and at most four times the circle's area. The
settings were chosen on the odd-numbered patients. For comparison, `chance` keeps each region's
area and puts it anywhere in the tissue.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.stats import bootstrap
from set_aside import in_breastmnist_test, set_aside
from sklearn.metrics import recall_score

from mammojax import run
from mammojax.config import load_config, resolve
from mammojax.data import DataOptions, Dataset, load_dataset, read_image
from mammojax.imaging import Segmentation, segment
from mammojax.models.recipe import Recipe, fit_by_group
from mammojax.selection.splits import protocol_splits

CONFIG, MIAS = "papers/madugula2025", "mias/all-mias"
MODELS = ("rbfnn", "rbfnn_context", "xgboost", "svm")
SIZE = 1024
MASS = re.compile(r"mdb(\d{3}) \w (?:CIRC|SPIC|MISC) \w (\d+) (\d+) (\d+)")


def score(found: Segmentation, x: int, y: int, radius: int) -> dict[str, float]:
    def inside(places: np.ndarray) -> np.ndarray:
        return np.hypot(places[..., 0] * SIZE - (SIZE - y), places[..., 1] * SIZE - x) <= radius

    places = found.places()
    fits = places[:, 2] * SIZE**2 <= 4 * np.pi * radius**2
    hits = np.flatnonzero(inside(places) & fits)
    circle = inside((np.moveaxis(np.indices(found.small.shape), 0, -1) + 0.5) / found.small.shape)
    overlaps = [(r & circle).sum() / (r.sum() + circle.sum()) for r in found.regions]
    return {
        "rank": hits[0] + 1 if len(hits) else np.inf,
        "dice": max((2 * overlaps[hit] for hit in hits), default=np.nan),
        "chance": 1 - (1 - circle[found.breast & ~found.muscle].mean()) ** fits.sum(),
    }


def scored_masses(folder: Path) -> pd.DataFrame:
    """One row for each located mass."""
    masses = [[int(n) for n in row] for row in MASS.findall((folder / "Info.txt").read_text())]
    films = segment(read_image(folder / f"mdb{film:03d}.pgm") for film, *_ in masses)
    return pd.DataFrame(
        {"patient": (film + 1) // 2, "candidates": len(found.regions), **score(found, *circle)}
        for (film, *circle), found in zip(masses, films, strict=True)
    )


def print_masses(folder: Path) -> None:
    masses = scored_masses(folder)
    odd = masses["patient"] % 2 == 1
    print_header("Patients", "Masses", "Hit", "By the first 3", "By chance", "Median Dice of hits")
    for name, part in {"Odd": masses[odd], "Even": masses[~odd], "All": masses}.items():
        hits = [part["rank"] <= most for most in (np.finfo(float).max, 3)]
        cells = [f"{hit.sum()} ({hit.mean():.0%})" for hit in hits]
        chance, dice = part["chance"].mean(), part["dice"].median()
        print_row(name, len(part), *cells, f"{chance:.0%}", f"{dice:.2f}")
    print(f"\nAt most {masses['candidates'].max()} candidates a film.")


def auc(rows: pd.DataFrame, scores: pd.Series, label: str) -> str:
    """Of `label` against the other rows, with its 95% interval."""
    group, is_label = pd.factorize(rows["group"])[0], (rows["label"] == label).to_numpy()
    wins = (
        np.sign(np.subtract.outer(*(scores.to_numpy()[p] for p in (is_label, ~is_label)))) + 1
    ) / 2

    def resampled(chosen: np.ndarray) -> float:
        counts = np.bincount(chosen, minlength=len(chosen))[group]
        return np.average(wins, weights=np.outer(counts[is_label], counts[~is_label]))

    everyone = np.arange(group.max() + 1)
    spread = bootstrap(
        (everyone,), resampled, n_resamples=2000, method="percentile", random_state=0
    )
    return "{:.2f} ({:.2f}-{:.2f})".format(resampled(everyone), *spread.confidence_interval)


def abnormal_auc(rows: pd.DataFrame) -> str:
    return auc(rows, rows["p_normal"], "normal")


def malignancy_auc(rows: pd.DataFrame) -> str:
    """Among the lesions."""
    rows = rows[rows["label"] != "normal"]
    return auc(rows, rows["p_malignant"] / (rows["p_benign"] + rows["p_malignant"]), "malignant")


def print_films(folder: Path, workdir: Path) -> None:
    if not (workdir / "predictions.csv").exists():
        run(CONFIG, folder, workdir, MODELS)
    table = pd.read_csv(workdir / "predictions.csv").query("repeat == 0")
    table["group"] = (table["id"].str.extract(r"mdb(\d{3})")[0].astype(int) + 1) // 2
    recalls = "Recall: normal, benign, malignant"
    print_header("Model", "Abnormal AUC, all", "Odd", "Even", recalls)
    for model, films in table.groupby("model", sort=False):
        odd, classes = films["group"] % 2 == 1, ["normal", "benign", "malignant"]
        found = recall_score(films["label"], films["predicted"], labels=classes, average=None)
        aucs = map(abnormal_auc, (films, films[odd], films[~odd]))
        print_row(f"`{model}`", *aucs, ", ".join(f"{share:.2f}" for share in found))


def other_sets(data: Path) -> Iterator[tuple[str, Dataset, int]]:
    """Each with its name and image size."""
    yield "MIAS's crops", load_dataset(data / MIAS, DataOptions(crops=True), [160]), 160
    busi = load_dataset(data / "busi", image_sizes=[256])
    aside = set_aside(busi, in_breastmnist_test(busi, data / "breastmnist/breastmnist.npz"))
    yield "BUSI", busi.rows(np.flatnonzero(~aside)), 256


def out_of_fold(dataset: Dataset, size: int, model: str) -> pd.DataFrame:
    settings = resolve(load_config(CONFIG))
    estimator = Recipe.of(model, settings["models"][model]).build(settings["seed"], on_images=True)
    classes, y = np.unique(dataset.labels, return_inverse=True)
    given = dataset.inputs.resized(size), y, dataset.groups, dataset.lesions()
    probabilities = np.empty((len(y), len(classes)))
    for split in protocol_splits(dataset, "grouped", settings["folds"], 1, 0, settings["seed"]):
        fitted = fit_by_group(estimator, *(part[split.train] for part in given))
        probabilities[split.test] = fitted.predict_proba(given[0][split.test])
    table = pd.DataFrame(probabilities, columns=classes).add_prefix("p_")
    return table.assign(label=dataset.labels, group=dataset.groups)


def print_others(data: Path) -> None:
    print_header("Data", "Images", "Model", "Abnormal AUC", "Benign against malignant")
    for name, dataset, size in other_sets(data):
        for model in MODELS[:2]:
            rows = out_of_fold(dataset, size, model)
            print_row(name, len(rows), f"`{model}`", abnormal_auc(rows), malignancy_auc(rows))


if __name__ == "__main__":
    parts = {
        "masses": lambda: print_masses(options.data / MIAS),
        "films": lambda: print_films(options.data / MIAS, options.workdir),
        "others": lambda: print_others(options.data),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=parts, help="by default, all")
    parser.add_argument("--workdir", type=Path, default=Path("runs/regions"))
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part]()
