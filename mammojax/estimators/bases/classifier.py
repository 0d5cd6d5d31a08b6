"""The base of every classifier."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from mammojax.selection.sklearn_private import Estimator


class Classifier(ClassifierMixin, Estimator):
    """A subclass gives `classes_` and `predict_proba`."""

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each sample."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]
