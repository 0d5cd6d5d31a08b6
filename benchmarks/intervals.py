"""Coverage of the 95% intervals: `python benchmarks/intervals.py [STUDIES]`.

Each study draws new patients with correlated samples, cross-validates a logistic regression and a
forest, and refits them on all. The truth is a refitted model's score on 6,000 more patients.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import print_header, print_row
from sklearn.linear_model import LogisticRegression

from mammojax.evaluation.metrics import HEADLINE

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulation import coverage, forest, paired_coverage, simulate

# Patients, the positive ones among them, and the distance between the classes' means.
SETTINGS = (
    (100, 2, 0),
    (100, 2, 3.2),
    (100, 3, 0),
    (100, 3, 1.5),
    (100, 5, 0),
    (100, 10, 0),
    (100, 10, 3.2),
    (60, 18, 1.5),
    (150, 45, 0),
    (150, 45, 1.5),
    (150, 45, 3.2),
)


def logistic(X: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return LogisticRegression(solver="newton-cholesky").fit(X, y).predict_proba


if __name__ == "__main__":
    fits = {"logistic": logistic, "forest": forest(20)}
    print_header("Patients", "Positive", "Distance", *HEADLINE, "forest's auc", "difference")
    for setting in SETTINGS:
        studies = simulate(fits, *setting, studies=int(sys.argv[1]) if sys.argv[1:] else 200)
        shares = coverage(studies)
        row = *shares.loc["logistic"], shares.loc["forest", "auc"], paired_coverage(studies)
        print_row(*setting, *("none" if np.isnan(share) else f"{share:.2f}" for share in row))
