"""The enhanced forest, tree and logistic regression of Priyadarshni et al. 2024."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mammojax.estimators.bases.classifier import Classifier
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import HasMethods, StrOptions, check_parameters

# Copies of a feature of average weight, among those that a tree draws from.
_COPIES = 4


class EnhancedClassifier(Classifier):
    """A classifier that is fitted with normalised weights from a small neural network.

    The paper can be read in two ways:

    - "features": a feature's weight is the size of its connections to the outputs (Olden et al.
      2004). A tree tries each feature at a split with a chance in proportion to that; one that
      would try them all tries half as many. Any other classifier gets the features scaled by it.
    - "samples": a sample's weight is the network's error on it, plus the mean error.

    Args:
        classifier: what to enhance; by default, a random forest.
        reading: "features" or "samples".

    Attributes:
        weights_: of the features or of the training samples, with a mean of 1.
        classifier_: the fitted classifier.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    constraints: ClassVar = {
        "classifier": [HasMethods(["fit", "predict_proba"]), None],
        "reading": [StrOptions({"features", "samples"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        classifier: Any = None,
        reading: str = "features",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.classifier = classifier
        self.reading = reading
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train the network, then the classifier, on (samples, features)."""
        check_parameters(self)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        self.weights_ = self._network_weights(scale(X), targets)

        plain = self.classifier
        if plain is None:
            plain = RandomForestClassifier(random_state=self.random_state)
        classifier, arguments = clone(plain), {}
        self.columns_, self.gains_ = np.arange(X.shape[1]), np.ones(1)
        if self.reading == "samples":
            arguments["sample_weight"] = self.weights_
        elif "max_features" in classifier.get_params():
            copies = np.maximum(1, np.rint(_COPIES * self.weights_)).astype(int)
            self.columns_ = np.repeat(self.columns_, copies)
            classifier.max_features = _features_tried(classifier.max_features, X.shape[1])
        else:
            self.gains_ = self.weights_
        self.classifier_ = fit_member(classifier, self._weighted(X), targets, groups, **arguments)
        return self

    def _network_weights(self, X: np.ndarray, targets: np.ndarray) -> np.ndarray:
        network = MLPClassifier(
            32,
            "tanh",
            alpha=1.0,
            learning_rate_init=0.01,
            max_iter=2000,
            tol=1e-3,
            random_state=self.random_state,
        ).fit(X, targets)
        if self.reading == "features":
            weights = np.abs(network.coefs_[0] @ network.coefs_[1]).sum(axis=1)
        else:
            errors = 1 - network.predict_proba(X)[np.arange(len(X)), targets]
            weights = errors + errors.mean()
        return weights / weights.mean() if weights.any() else np.ones_like(weights)

    def _weighted(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.columns_] * self.gains_

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.classifier_.predict_proba(self._weighted(validate_data(self, X, reset=False)))


def _features_tried(setting: Any, features: int) -> int:
    """scikit-learn's `max_features` as a count, which the copies must not raise."""
    named = {None: features / 2, "sqrt": features**0.5, "log2": np.log2(features)}
    count = named.get(setting, setting * features if isinstance(setting, float) else setting)
    return max(1, int(count))
