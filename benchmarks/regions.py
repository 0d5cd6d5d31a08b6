"""Score the chain on MIAS: `python benchmarks/regions.py MIAS_FOLDER [WORKDIR]`.

Without a workdir, this scores the candidate regions on the masses. With that of a grouped run on
whole films, it scores the run's predictions, for odd and even patients apart. The abnormal score
is 1 - p(normal), and intervals come from 2,000 resamples of patients.

A hit has its centroid inside the lesion's circle, and at most four times the circle's area. The
settings were chosen on the odd-numbered patients. For comparison, `chance` keeps each region's
area and puts it anywhere in the tissue.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.stats import bootstrap
from sklearn.metrics import recall_score

from mammojax.data import read_image
from mammojax.imaging import Segmentation, segment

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


def abnormal_auc(films: pd.DataFrame) -> str:
    """With its 95% interval."""
    patients = np.stack(list(films.groupby("number").indices.values()))
    scores, abnormal = 1 - films["p_normal"].to_numpy(), (films["label"] != "normal").to_numpy()

    def auc(chosen: np.ndarray) -> float:
        rows = patients[chosen].ravel()
        ill, well = (scores[rows][abnormal[rows] == side] for side in (True, False))
        return (np.sign(ill[:, None] - well).mean() + 1) / 2

    everyone = np.arange(len(patients))
    spread = bootstrap((everyone,), auc, n_resamples=2000, method="percentile", random_state=0)
    return "{:.2f} ({:.2f}-{:.2f})".format(auc(everyone), *spread.confidence_interval)


def print_films(workdir: Path) -> None:
    table = pd.read_csv(workdir / "predictions.csv").query("repeat == 0")
    table["number"] = (table["id"].str.extract(r"mdb(\d{3})")[0].astype(int) + 1) // 2
    recalls = "Recall: normal, benign, malignant"
    print_header("Model", "Abnormal AUC, all", "Odd", "Even", recalls)
    for model, films in table.groupby("model", sort=False):
        odd, classes = films["number"] % 2 == 1, ["normal", "benign", "malignant"]
        found = recall_score(films["label"], films["predicted"], labels=classes, average=None)
        aucs = map(abnormal_auc, (films, films[odd], films[~odd]))
        print_row(f"`{model}`", *aucs, ", ".join(f"{share:.2f}" for share in found))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print_films(Path(sys.argv[2]))
    else:
        print_masses(Path(sys.argv[1]))
