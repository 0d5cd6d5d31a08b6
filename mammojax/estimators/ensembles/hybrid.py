"""A network, classical models on its features, and a weighted vote of them all."""

import itertools
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from mammojax.errors import InputError
from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.bases.image_network import ImageNetworkClassifier, as_images
from mammojax.estimators.tags import TakesImages
from mammojax.selection import splits
from mammojax.selection.members import fit_member
from mammojax.selection.sklearn_private import Interval, check_parameters

# Vote weights are multiples of one over this.
_WEIGHT_STEPS = 10


class HybridClassifier(TakesImages, Classifier):
    """The hybrid of Al Muttaki et al. 2025.

    Part of the training data is held out, by group, from the network and from the heads. The vote
    weights are those with the lowest Brier score on it.

    Args:
        network: trained on images; it votes, and gives the features.
        heads: classifiers of those features, by name.
        vote_fraction: share of the data that is held out.
        random_state: seed of that split.

    Attributes:
        network_, heads_: the fitted members.
        vote_weights_: the network's weight, then each head's.
        held_out_: the rows that chose those weights, and their probabilities.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    constraints: ClassVar = {
        "network": [ImageNetworkClassifier],
        "heads": [dict],
        "vote_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        network: Any = None,
        heads: Any = None,
        vote_fraction: float = 0.15,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.network = network
        self.heads = heads
        self.vote_fraction = vote_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on (samples, height, width) images in [0, 1]."""
        check_parameters(self)
        images = as_images(X)
        check_consistent_length(images, y, groups)
        self.classes_, targets = np.unique(y, return_inverse=True)
        seed = int(check_random_state(self.random_state).randint(2**31))
        fitted, voters = splits.inner_split(targets, groups, self.vote_fraction, seed)
        if not len(voters):
            raise InputError("There are too few groups of some class to hold any out for the vote.")

        own_groups = None if groups is None else np.asarray(groups)[fitted]
        self.network_ = fit_member(self.network, images[fitted], targets[fitted], own_groups)
        features = self.network_.embed(images[fitted])
        self.heads_ = [
            fit_member(head, features, targets[fitted], own_groups) for head in self.heads.values()
        ]
        self.n_parameters_ = self.network_.n_parameters_

        votes, truth = self._votes(images[voters]), np.eye(len(self.classes_))[targets[voters]]
        steps = itertools.product(range(_WEIGHT_STEPS + 1), repeat=len(votes))
        candidates = (
            np.array([step for step in steps if sum(step) == _WEIGHT_STEPS]) / _WEIGHT_STEPS
        )
        errors = np.square(np.tensordot(candidates, votes, 1) - truth).sum(axis=(1, 2))
        self.vote_weights_ = candidates[errors.argmin()]
        self.held_out_ = voters, np.tensordot(self.vote_weights_, votes, 1)
        return self

    def leading_member(self) -> ImageNetworkClassifier:
        """The network, whose features the heads see."""
        return self.network_

    def _votes(self, images: Any) -> np.ndarray:
        """(members, samples, classes)"""
        features = self.network_.embed(images)
        own = self.network_.proba_of_embedding(features)
        return np.array([own, *(head.predict_proba(features) for head in self.heads_)])

    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities."""
        check_is_fitted(self)
        return np.tensordot(self.vote_weights_, self._votes(X), 1)
