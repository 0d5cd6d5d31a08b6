"""Groups reach the members of every estimator that has any, however they are wrapped."""

import pickle

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.estimators import (
    AveragingClassifier,
    CNNClassifier,
    EnhancedClassifier,
    HybridClassifier,
    RegionClassifier,
    ScreeningClassifier,
)
from mammojax.estimators.adapters import CalibratedByGroup
from mammojax.selection import GroupedFolds, fit_member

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


# The first column is the group, so that an estimator can tell whom it has seen.
LABELLED = np.column_stack([GROUPS, TABLE])


class Strict(ClassifierMixin, BaseEstimator):
    """Fails when it is asked about a group that it was fitted on."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.classes_, self.seen_, self.coef_ = np.unique(y), set(X[:, 0]), X.max(0, keepdims=True)
        return self

    def predict_proba(self, X):
        assert not self.seen_ & set(X[:, 0]), "leak"
        return np.column_stack([X[:, 0] % 3 + 1, 3 - X[:, 0] % 3]) / 4

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Aligned(Spy):
    def fit(self, X, y, groups=None):
        np.testing.assert_array_equal(groups, X[:, 0])
        return super().fit(X, y, groups)


class Step(TransformerMixin, BaseEstimator):
    def fit(self, X, y, groups, lesions=None):
        np.testing.assert_array_equal(groups, X[:, 0])
        np.testing.assert_array_equal(lesions, -X[:, 0])
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


class Wrapper(ClassifierMixin, BaseEstimator):
    """Knows nothing of groups."""

    def __init__(self, inner, rows=None):
        self.inner, self.rows = inner, rows

    def fit(self, X, y):
        self.inner_ = clone(self.inner).fit(X[: self.rows], y[: self.rows])
        return self


def search(estimator, cv=3, grid=None, **options):
    # A leak is an assertion, which must not pass for a poor score.
    return GridSearchCV(estimator, grid or {}, cv=cv, error_score="raise", **options)


SHUFFLED = KFold(3, shuffle=True, random_state=0)
SPLITTING = {
    "default": search(Strict(), None, {"unused": [0, 1]}),
    "shuffled": search(Strict(), SHUFFLED),
    "repeated": search(Strict(), RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)),
    "holdout": search(Strict(), ShuffleSplit(1, test_size=0.3, random_state=0)),
    "in a pipeline": make_pipeline(search(Strict(), SHUFFLED)),
    "nested": search(search(Strict(), SHUFFLED)),
    "calibrated": search(CalibratedClassifierCV(Strict(), cv=SHUFFLED, ensemble=False)),
    "stacked": search(StackingClassifier([("a", Strict())], cv=SHUFFLED)),
    "threshold": TunedThresholdClassifierCV(Strict(), cv=0.3, random_state=0),
    "selected": make_pipeline(RFECV(Strict(), cv=SHUFFLED), GaussianNB()),
    "wrapped": Wrapper(search(Strict(), SHUFFLED)),
}


@pytest.mark.parametrize("name", SPLITTING)
def test_a_splitter_that_ignores_groups_keeps_them_whole(name):
    with pytest.raises((AssertionError, ValueError), match="leak"):
        clone(SPLITTING[name]).fit(LABELLED, Y)
    fitted = fit_member(SPLITTING[name], LABELLED, Y, GROUPS)
    assert repr(fitted) == repr(SPLITTING[name])
    assert b"mammojax" not in pickle.dumps(fitted)


CARRYING = {
    "search": search(make_pipeline(Step(), Aligned())),
    "beside a refusal": search(
        make_pipeline(Step(), AdaBoostClassifier(n_estimators=2)), scoring="accuracy"
    ),
    "vote": VotingClassifier([("a", Aligned()), ("b", AdaBoostClassifier(n_estimators=2))]),
    "bagging": BaggingClassifier(Aligned(), 2, random_state=0),
    "one against the rest": OneVsRestClassifier(Aligned()),
    "stack": StackingClassifier([("a", Aligned())], Spy(), cv=2),
    "plain stack": StackingClassifier([("a", Aligned())], LogisticRegression(), cv=2),
    "boosters": StackingClassifier(
        [("a", Aligned()), ("b", XGBClassifier(n_estimators=2)), ("c", LGBMClassifier(verbose=-1))],
        XGBClassifier(n_estimators=2),
        cv=2,
    ),
    "candidate": search(Pipeline([("last", GaussianNB())]), 2, {"last": [Aligned(), GaussianNB()]}),
    "selector": SequentialFeatureSelector(Spy(), n_features_to_select=1, cv=2),
    "wrapped": Wrapper(Aligned()),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", CARRYING)
def test_metadata_follow_their_rows_without_any_request(name, routing):
    SEEN.clear()
    with sklearn.config_context(enable_metadata_routing=routing):
        fitted = fit_member(CARRYING[name], LABELLED, Y, GROUPS, -GROUPS)
    assert SEEN or name == "beside a refusal"
    assert b"mammojax" not in pickle.dumps(fitted)


def test_a_cached_pipeline_gets_groups(tmp_path):
    pipeline = make_pipeline(Step(), Aligned(), memory=str(tmp_path))
    for _ in range(2):
        assert type(fit_member(pipeline, LABELLED, Y, GROUPS, -GROUPS)[0]) is Step


def test_a_member_that_groups_cannot_reach_is_refused():
    with pytest.raises(InputError, match="Wrapper fits its Aligned on other rows"):
        fit_member(Wrapper(Aligned(), rows=30), LABELLED, Y, GROUPS)


def test_without_shared_groups_a_search_is_scikit_learns():
    plain = search(LogisticRegression(), SHUFFLED, {"C": [0.01, 1]}, scoring="neg_log_loss")
    ours = fit_member(plain, TABLE, Y, np.arange(48)[::-1])
    assert ours.best_score_ == plain.fit(TABLE, Y).best_score_


@pytest.mark.parametrize("routing", [False, True])
def test_the_splitter_serves_cross_validate(routing):
    names = [f"patient {group}" for group in GROUPS]
    given = {"params": {"groups": names}} if routing else {"groups": names}
    options = {"cv": GroupedFolds(4), "error_score": "raise", "return_indices": True}
    with sklearn.config_context(enable_metadata_routing=routing):
        tests = cross_validate(Strict(), LABELLED, Y, **options, **given)["indices"]["test"]
        with pytest.raises(ValueError, match="needs groups"):
            cross_validate(Strict(), LABELLED, Y, **options)
    assert sorted(np.concatenate(tests)) == list(range(48))
    assert [np.bincount(Y[test]).tolist() for test in tests] == [[6, 6]] * 4


@pytest.mark.parametrize(
    ("groups", "message"), [(GROUPS % 3, "3 groups cannot fill 5"), (GROUPS * np.nan, "missing")]
)
def test_the_splitter_refuses_groups_that_it_cannot_split(groups, message):
    with pytest.raises(ValueError, match=message):
        list(GroupedFolds().split(TABLE, Y, groups))
