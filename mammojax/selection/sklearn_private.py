"""All of scikit-learn's private API that the package uses, so that a change to it is met here."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight

__all__ = [
    "Estimator",
    "HasMethods",
    "Interval",
    "StrOptions",
    "accepts_splits",
    "check_parameters",
    "checked_weights",
]


class Estimator(BaseEstimator):
    """Base of our estimators. `constraints` lists the values that each parameter may take."""

    constraints: ClassVar[dict[str, list[Any]]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "constraints" in vars(cls):
            cls._parameter_constraints = cls.constraints

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn asks."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])


def check_parameters(estimator: Any) -> None:
    """Raise a `ValueError` for a parameter that breaks the estimator's constraints, if any."""
    if hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()


def accepts_splits(estimator: Any) -> bool:
    """Whether the estimator declares that its `cv` may be a splitter or a list of splits."""
    return "cv_object" in getattr(estimator, "_parameter_constraints", {}).get("cv", ())


def checked_weights(sample_weight: Any, samples: np.ndarray) -> np.ndarray:
    """One float64 weight for each sample: none negative, and not all zero."""
    weights = _check_sample_weight(
        sample_weight, samples, dtype=np.float64, ensure_non_negative=True
    )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
