"""Checks of `fit`'s arguments that several estimators share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight


def checked_weights(sample_weight: Any, samples: np.ndarray) -> np.ndarray:
    """One float64 weight for each sample: none negative, and not all zero."""
    weights = _check_sample_weight(
        sample_weight, samples, dtype=np.float64, ensure_non_negative=True
    )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
