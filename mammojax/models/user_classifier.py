"""What lets any scikit-learn classifier stand in a run."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from mammojax.files.user_code import source_parts
from mammojax.selection.members import fit_member, parts_of
from mammojax.selection.sklearn_private import Estimator


def needs_adapter(classifier: BaseEstimator) -> bool:
    """Whether it lacks its tag, `classes_` or any scores, or expects images as a NumPy array."""
    theirs = [part for part in parts_of(classifier) if not isinstance(part, Estimator)]
    has_scores = hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")
    sets_classes = (
        isinstance(classifier, Estimator)
        or type(classifier).__module__.startswith(("sklearn.", "xgboost.", "lightgbm."))
        or any(isinstance(own, str) and own == "classes_" for own in source_parts(type(classifier)))
    )
    wants_images = any(get_tags(part).input_tags.three_d_array for part in theirs)
    return wants_images or not (is_classifier(classifier) and has_scores and sets_classes)


class UserClassifier(ClassifierMixin, BaseEstimator):
    """Stands for `estimator`. Where that has only `predict`, its votes serve as scores.

    A run keeps images on disk, so they are read here for an estimator that expects an array.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.classes_ = np.unique(y)
        self.estimator_ = fit_member(self.estimator, np.asarray(X), y, groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict(np.asarray(X)))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict_proba(np.asarray(X)))

    @available_if(lambda self: not hasattr(self.estimator, "predict_proba"))
    def decision_function(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator_, "decision_function"):
            return np.asarray(self.estimator_.decision_function(np.asarray(X)))
        votes = np.where(self.predict(X)[:, None] == self.classes_, 1.0, -1.0)
        return votes[:, 1] if len(self.classes_) == 2 else votes
