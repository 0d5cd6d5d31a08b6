"""Preparing a table for a KAN."""

import numpy as np


def distinct_rows(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """One row for each set of identical samples, with their total weight, in a canonical order.

    So a weight of 2 and a repeated row give the same model, and a copy cannot be held out
    against its twin.
    """
    rows = np.flatnonzero(weights)
    samples = np.column_stack([X, targets] + ([] if groups is None else [groups]))[rows]
    as_bytes = np.ascontiguousarray(samples).view(f"V{samples.shape[1] * samples.itemsize}")
    _, first, member_of = np.unique(as_bytes[:, 0], return_index=True, return_inverse=True)
    return rows[first], np.bincount(member_of, weights[rows])


def mean_and_scale(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What standardises each column."""
    mean = np.average(X, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(X - mean), axis=0, weights=weights))
    # A column that never varied has taught nothing, so it must not sway a prediction.
    return mean, np.where(np.ptp(X, axis=0) > 0, spread, np.inf)
