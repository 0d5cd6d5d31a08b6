"""An ensemble against false negatives: one model screens, and another settles the doubtful."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.data.images.collection import ImageArray
from mammojax.errors import InputError, listing
from mammojax.estimators.bases.classifier import Classifier
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import HasMethods, Interval, check_parameters
from mammojax.selection.thresholds import sensitive_threshold, training_scores


class ScreeningClassifier(Classifier):
    """The two-stage ensemble that Al Muttaki et al. 2025 propose.

    `screen` answers where it is sure: under the probability that nearly every positive sample
    reaches, or over the one that nearly every other sample stays below. `confirm` answers for the
    rest. Both bounds come from training samples that the screen was not fitted on.

    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> members = GaussianNB(), RandomForestClassifier(20, random_state=0)
    >>> model = ScreeningClassifier(*members, pos_label=0, random_state=0).fit(X, y)
    >>> bool(0 < model.is_uncertain(X).mean() < 0.5)
    True

    Args:
        screen, confirm: classifiers with probabilities, of the same kind of input.
        sensitivity: share of the positive samples that the screen must not clear.
        specificity: share of the others that it must not call positive by itself.
        pos_label: the positive class; by default the last. A run sets it from `data.positive`.
        random_state: seed of the inner folds.

    Attributes:
        screen_, confirm_: the fitted members.
        band_: lowest and highest probability of the positive class that go to `confirm`.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lesions": True}
    constraints: ClassVar = {
        **{member: [HasMethods(["fit", "predict_proba"])] for member in ("screen", "confirm")},
        **{
            rate: [Interval(Real, 0, 1, closed="neither")]
            for rate in ("sensitivity", "specificity")
        },
        "pos_label": [Integral, str, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        screen: Any = None,
        confirm: Any = None,
        sensitivity: float = 0.99,
        specificity: float = 0.99,
        pos_label: int | str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.screen = screen
        self.confirm = confirm
        self.sensitivity = sensitivity
        self.specificity = specificity
        self.pos_label = pos_label
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.screen is not None:
            tags.input_tags = replace(get_tags(self.screen).input_tags, allow_nan=False)
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, lesions: Any = None) -> Self:
        check_parameters(self)
        check_consistent_length(X, y, groups, lesions)
        X = X if isinstance(X, ImageArray) else np.asarray(X)  # A data set's images stay on disk.
        self.classes_, targets = np.unique(y, return_inverse=True)
        if self.pos_label is not None and self.pos_label not in self.classes_.tolist():
            raise InputError(
                f"pos_label is {self.pos_label!r}, not one of {listing(self.classes_)}."
            )
        names = self.classes_.tolist()
        self.positive_ = len(names) - 1 if self.pos_label is None else names.index(self.pos_label)
        rows = np.arange(len(targets))
        units = rows if groups is None else np.asarray(groups)

        def fit(member: Any, rows: np.ndarray) -> Any:
            marked = None if lesions is None else lesions[rows]
            return fit_member(member, X[rows], targets[rows], units[rows], marked)

        self.screen_, self.confirm_ = fit(self.screen, rows), fit(self.confirm, rows)
        seed = int(check_random_state(self.random_state).randint(2**31))
        scored, probabilities, _ = training_scores(
            self.screen_,
            lambda rows: fit(self.screen, rows),
            X,
            targets,
            units,
            self.positive_,
            self.sensitivity,
            seed,
        )
        scores, is_positive = probabilities[:, self.positive_], targets[scored] == self.positive_
        low = sensitive_threshold(scores[is_positive], self.sensitivity)
        high = 1 - sensitive_threshold(1 - scores[~is_positive], self.specificity)
        # A cleared sample must not be predicted positive, nor a called one negative.
        self.band_ = min(low, 1 / len(names)), max(high, 0.5)
        return self

    def leading_member(self) -> Any:
        """The screen, which sees every sample."""
        return self.screen_

    def is_uncertain(self, X: Any) -> np.ndarray:
        """Whether the screen passes each sample on."""
        check_is_fitted(self)
        return self._in_band(self.screen_.predict_proba(X))

    def _in_band(self, probabilities: np.ndarray) -> np.ndarray:
        scores = probabilities[:, self.positive_]
        return (self.band_[0] <= scores) & (scores <= self.band_[1])

    def predict_proba(self, X: Any) -> np.ndarray:
        """The screen's probabilities or, in the band, the second model's held within the band.

        So the samples that were cleared rank under all that were passed on.
        """
        check_is_fitted(self)
        X = X if isinstance(X, ImageArray) else np.asarray(X)
        probabilities = np.array(self.screen_.predict_proba(X), float)
        if len(rows := np.flatnonzero(self._in_band(probabilities))):
            second = self.confirm_.predict_proba(X[rows]).astype(float) + 1e-12
            own = second[:, self.positive_].clip(*self.band_)
            second[:, self.positive_] = 0
            second *= ((1 - own) / second.sum(axis=1))[:, None]
            second[:, self.positive_] = own
            probabilities[rows] = second
        return probabilities
