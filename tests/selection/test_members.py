"""Groups reach the members of every estimator that has any, however they are wrapped."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mammojax.data import load_dataset
from mammojax.estimators import (
    AveragingClassifier,
    CNNClassifier,
    EnhancedClassifier,
    HybridClassifier,
    RegionClassifier,
    ScreeningClassifier,
)
from mammojax.estimators.adapters import CalibratedByGroup

SEEN = []
GROUPS = 100 + np.arange(48) // 2
Y = GROUPS % 2
TABLE = np.random.default_rng(0).normal(size=(48, 3))


class Spy(ClassifierMixin, BaseEstimator):
    """Takes groups, and makes no request for them."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, groups=None):
        assert groups is not None and len(groups) == len(X) and set(groups) <= set(GROUPS)
        SEEN.append(groups)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))

    def predict(self, X):
        return np.resize(self.classes_, len(X))


MEMBERS = {
    "bare": Spy(),
    "pipeline": make_pipeline(StandardScaler(), Spy()),
    "nested": make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), Spy())),
    "search": GridSearchCV(Spy(), {"unused": [0]}, cv=GroupKFold(2), error_score="raise"),
}
WRAPPERS = {
    "averaging": lambda member: AveragingClassifier({"a": member, "b": AdaBoostClassifier()}),
    "enhanced": lambda member: EnhancedClassifier(member, random_state=0),
    "screening": lambda member: ScreeningClassifier(member, member, random_state=0),
    "calibrated": lambda member: CalibratedByGroup(member, 0),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("member", MEMBERS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_groups_reach_a_member_of_tables(wrapper, member, routing):
    SEEN.clear()
    with sklearn.config_context(enable_metadata_routing=routing):
        WRAPPERS[wrapper](MEMBERS[member]).fit(TABLE, Y, groups=GROUPS)
    assert any(np.array_equal(groups, GROUPS) for groups in SEEN)


def test_groups_reach_a_searchs_splitter_alone():
    search = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(3))  # It fails without groups.
    assert AveragingClassifier({"a": search}).fit(TABLE, Y, GROUPS).members_[0].n_splits_ == 3


def test_groups_reach_a_pipeline_of_regions_or_of_a_networks_features():
    images = np.asarray(load_dataset("phantom").inputs.resized(64)[np.arange(48)])
    network = CNNClassifier(filters=(2,), dense=4, epochs=1, random_state=0)
    for model in (
        RegionClassifier(MEMBERS["pipeline"], random_state=0),
        HybridClassifier(network, {"a": MEMBERS["pipeline"]}, random_state=0),
    ):
        SEEN.clear()
        model.fit(images, Y, GROUPS)
        assert len(set(SEEN[-1])) > 12
