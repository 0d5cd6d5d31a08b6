"""What the classifiers that train a network on a table share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from mammojax.estimators.bases.columns import distinct_rows, mean_and_scale
from mammojax.estimators.bases.network import NetworkClassifier


class TableNetworkClassifier(NetworkClassifier):
    """Base of those that take unscaled columns, standardise them and pass them through asinh."""

    def _fit_columns(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
        """The distinct rows' scaled inputs, class numbers, weights and group numbers."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        targets, weights, groups = self._check_targets(X, y, sample_weight, groups)
        rows, weights = distinct_rows(X, targets, weights, groups)
        X = X[rows]
        self.mean_, self.scale_ = mean_and_scale(X, weights)
        return self._scaled(X), targets[rows], weights, None if groups is None else groups[rows]

    def _network_inputs(self, X: Any) -> np.ndarray:
        return self._scaled(validate_data(self, X, dtype=np.float64, reset=False))

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return np.arcsinh((X - self.mean_) / self.scale_).astype(np.float32)
