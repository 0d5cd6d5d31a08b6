"""Parts of scikit-learn, adjusted to small folds and to splitting by group."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA

from mammojax.estimators.folds import GroupedFolds


class LeadingComponents(TransformerMixin, BaseEstimator):
    """PCA to `most` components, or to as many as a small training side has."""

    def __init__(self, most: int, random_state: int) -> None:
        self.most = most
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        count = min(self.most, len(X) - 1, X.shape[1])
        self.pca_ = PCA(count, svd_solver="randomized", random_state=self.random_state).fit(X)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.pca_.transform(X)


class CalibratedByGroup(ClassifierMixin, BaseEstimator):
    """Probabilities for a classifier without any, by Platt scaling of out-of-fold scores.

    scikit-learn's own calibrator, with one final model, does not pass groups on to its splitter.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, estimator: BaseEstimator, random_state: int) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: Any = None) -> Self:
        folds = list(GroupedFolds(seed=self.random_state).split(X, y, groups))
        self.calibrated_ = CalibratedClassifierCV(self.estimator, cv=folds, ensemble=False).fit(
            X, y
        )
        self.classes_ = self.calibrated_.classes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.predict_proba(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.predict(X)


class AdaBoostClassifier(ensemble.AdaBoostClassifier):
    """scikit-learn's refuses to stand where metadata is routed, though it needs none."""

    def get_metadata_routing(self) -> Any:
        return BaseEstimator.get_metadata_routing(self)
