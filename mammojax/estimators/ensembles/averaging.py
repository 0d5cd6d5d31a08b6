"""An unweighted soft vote of several classifiers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mammojax.estimators.bases.classifier import Classifier
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import check_parameters


class AveragingClassifier(Classifier):
    """The mean of its members' probabilities.

    Args:
        members: classifiers by name. `groups` reach each member, or step of one, that takes them.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    constraints: ClassVar = {"members": [dict]}

    def __init__(self, members: Any = None) -> None:
        self.members = members

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit each member on all the samples."""
        check_parameters(self)
        self.members_ = [fit_member(member, X, y, groups) for member in self.members.values()]
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return np.mean([member.predict_proba(X) for member in self.members_], axis=0)
