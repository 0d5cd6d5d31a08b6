"""The calibration slope and intercept, with intervals that allow for groups."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit

from mammojax.evaluation.intervals import FEWEST_GROUPS, REFITTING, Estimate

# Keeps the log-odds of 0 and 1 finite.
_MARGIN = 1e-6
_UNDEFINED: Estimate = {"value": None, "low": None, "high": None}


def score_calibration(
    rows: pd.DataFrame, positive: str, cross_validated: bool = False
) -> dict[str, Estimate]:
    """Logistic regressions of the label on one model's log-odds, over all of its repeats.

    The slope is ideally 1. The intercept, fitted with the slope held at 1, is ideally 0.
    """
    truth, groups = (rows["label"] == positive).to_numpy(), pd.factorize(rows["group"])[0]
    x = logit(rows[f"p_{positive}"].to_numpy(float).clip(_MARGIN, 1 - _MARGIN))
    slope = intercept = _UNDEFINED
    if 0 < truth.mean() < 1 and np.isfinite(x).all():
        ones, widening = np.ones((len(x), 1)), REFITTING if cross_validated else 1
        intercept = _last_coefficient(ones, x, truth, groups, widening)
        # Where the classes do not overlap, the slope is infinite.
        if x[truth].min() < x[~truth].max() and x[~truth].min() < x[truth].max():
            design = np.column_stack([ones, x - x.mean()])
            slope = _last_coefficient(design, 0 * x, truth, groups, widening)
    return {"calibration_slope": slope.copy(), "calibration_intercept": intercept.copy()}


def _last_coefficient(
    design: np.ndarray, offset: np.ndarray, truth: np.ndarray, groups: np.ndarray, widening: float
) -> Estimate:
    """Its interval comes from the cluster-robust (sandwich) variance."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z = design @ weights + offset
        return np.sum(np.logaddexp(0, z) - truth * z), (expit(z) - truth) @ design

    def curvature(weights: np.ndarray) -> np.ndarray:
        p = expit(design @ weights + offset)
        return design.T * (p * (1 - p)) @ design

    start, options = np.zeros(design.shape[1]), {"gtol": 1e-8 * len(truth)}
    fit = minimize(loss, start, jac=True, hess=curvature, method="trust-exact", options=options).x
    value, rarer = float(fit[-1]), min(len(np.unique(groups[own])) for own in (truth, ~truth))
    if rarer < FEWEST_GROUPS:
        return {"value": value, "low": None, "high": None}
    residuals = truth - expit(design @ fit + offset)
    influence = np.bincount(groups, residuals * (design @ np.linalg.pinv(curvature(fit))[-1]))
    error = np.sqrt(influence @ influence * len(influence) / (len(influence) - 1))
    margin = float(widening * stdtrit(rarer - 1, 0.975) * error)
    return {"value": value, "low": value - margin, "high": value + margin}
