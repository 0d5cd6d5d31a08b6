"""Parts of scikit-learn, adjusted to small folds and to splitting by group."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.validation import FLOAT_DTYPES, validate_data

from mammojax.estimators.bases.classifier import Classifier
from mammojax.selection.folds import grouped_splits
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import Estimator

_WIDE, _CALIBRATION_FOLDS = 100, 5


class MedianImputer(TransformerMixin, Estimator):
    """`SimpleImputer`'s medians, or 0 in an empty column, without its slow masked arrays."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        ordered = np.sort(self._checked(X, reset=True), axis=0)  # NaN comes last.
        last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
        middle = np.take_along_axis(ordered, np.array([last // 2, (last + 1) // 2]), axis=0)
        self.statistics_ = np.nan_to_num(middle.mean(axis=0))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        X = self._checked(X, reset=False)
        return np.where(np.isnan(X), self.statistics_, X)

    def _checked(self, X: Any, reset: bool) -> np.ndarray:
        return validate_data(
            self, X, reset=reset, dtype=FLOAT_DTYPES, ensure_all_finite="allow-nan"
        )


class LeadingComponents(TransformerMixin, Estimator):
    """PCA to `most` components, or to as many as a small training set has."""

    def __init__(self, most: int, random_state: int) -> None:
        self.most = most
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        count = min(self.most, len(X) - 1, X.shape[1])
        self.pca_ = PCA(count, svd_solver="randomized", random_state=self.random_state).fit(X)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.pca_.transform(X)


class CalibratedByGroup(Classifier):
    """Probabilities for a classifier without any, by Platt scaling of out-of-fold scores.

    scikit-learn's own calibrator, with one final model, does not pass groups on to its splitter.
    An SVM on wide features computes its kernel once, as a matrix product, for all these fits.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, estimator: BaseEstimator, random_state: int) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: Any = None) -> Self:
        folds = grouped_splits(y, groups, _CALIBRATION_FOLDS, self.random_state)
        estimator, seen, self.kernel_ = self.estimator, X, _shared_kernel(self.estimator, X)
        if self.kernel_:
            estimator = clone(estimator).set_params(kernel="precomputed")
            seen = pairwise_kernels(X.astype(float), **self.kernel_)
        calibrator = CalibratedClassifierCV(estimator, cv=folds, ensemble=False)
        self.calibrated_ = fit_member(calibrator, seen, y, groups)
        self.classes_ = self.calibrated_.classes_
        if self.kernel_:
            self.support_vectors_ = X[self._final().support_]
        return self

    def _final(self) -> Any:
        return self.calibrated_.calibrated_classifiers_[0].estimator

    def _seen(self, X: np.ndarray) -> np.ndarray:
        if not self.kernel_:
            return X
        kernel = np.zeros((len(X), self._final().n_features_in_))
        pair = X.astype(float), self.support_vectors_.astype(float)
        kernel[:, self._final().support_] = pairwise_kernels(*pair, **self.kernel_)
        return kernel

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.predict_proba(self._seen(X))


def _shared_kernel(estimator: Any, X: np.ndarray) -> dict[str, Any] | None:
    """The arguments of `pairwise_kernels` for an SVM, if that pays and is no larger than `X`."""
    if not isinstance(estimator, SVC):
        return None
    kernel, (rows, width) = estimator.kernel, X.shape
    if kernel not in ("linear", "rbf") or width < max(rows, _WIDE):
        return None
    if kernel == "linear":
        return {"metric": kernel}
    named = {"scale": 1 / (width * float(X.var(dtype=float)) or 1), "auto": 1 / width}
    return {"metric": kernel, "gamma": named.get(estimator.gamma, estimator.gamma)}
