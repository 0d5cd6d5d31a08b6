"""A user's classifier that lacks something a run needs: its tag, its classes, or any scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from mammojax.selection.members import fit_member


class UserClassifier(ClassifierMixin, BaseEstimator):
    """Stands for `estimator`. Where that has only `predict`, its votes serve as scores."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.classes_ = np.unique(y)
        self.estimator_ = fit_member(self.estimator, X, y, groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict(X))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict_proba(X))

    @available_if(lambda self: not hasattr(self.estimator, "predict_proba"))
    def decision_function(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator_, "decision_function"):
            return np.asarray(self.estimator_.decision_function(X))
        votes = np.where(self.predict(X)[:, None] == self.classes_, 1.0, -1.0)
        return votes[:, 1] if len(self.classes_) == 2 else votes
