import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from small import quick

from mammojax import predict, run
from mammojax.estimators import ScreeningClassifier
from mammojax.estimators.adapters import CalibratedByGroup
from mammojax.estimators.bases import network
from mammojax.models.saving import load_model
from mammojax.runs import fitting
from mammojax.selection.thresholds import sensitive_threshold, training_scores

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize("count", [4, 12, 19, 60, 400])
@pytest.mark.parametrize("sensitivity", [0.9, 0.95])
def test_a_threshold_reaches_its_sensitivity_on_new_samples(count, sensitivity):
    rng = np.random.default_rng(count)
    new = np.sort(expit(rng.normal(1, 2, 20_000)))
    thresholds = [
        sensitive_threshold(own, sensitivity) for own in expit(rng.normal(1, 2, (600, count)))
    ]
    reached = 1 - np.searchsorted(new, thresholds).mean() / len(new)
    assert sensitivity - 0.012 < reached < sensitivity + 0.04


def test_a_model_that_memorises_is_scored_on_groups_it_has_not_seen():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 2
    X, y = rng.normal(size=(300, 2))[groups], rng.integers(2, size=300)[groups]

    def fit(rows):
        return KNeighborsClassifier(1).fit(X[rows], y[rows])

    scores = training_scores(fit(np.arange(600)), fit, X, y, groups, 1, 0.95, 0)
    assert scores.source == "cross-fitted"
    assert (scores.probabilities.argmax(axis=1) == y[scores.rows]).mean() < 0.6


@pytest.mark.parametrize("error", [ValueError, KeyError])
def test_a_failing_inner_fit_is_an_error(error):
    X, y = np.zeros((30, 1)), np.arange(30) % 2

    def refit(rows):
        raise error("broken")

    with pytest.raises(error, match="broken"):
        training_scores(LogisticRegression().fit(X, y), refit, X, y, np.arange(30), 1, 0.95, 0)


@pytest.mark.parametrize(("rare", "scored"), [(1, 0), (2, 58)])
def test_a_class_of_two_groups_always_trains_and_no_score_is_in_sample(rare, scored):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % rare
    y[:2] = rare

    def fit(rows):
        return CalibratedByGroup(SVC(), 0).fit(X[rows], y[rows])

    scores = training_scores(fit(np.arange(60)), fit, X, y, np.arange(60), 1, 0.95, 0)
    assert len(scores.rows) == scored and rare not in y[scores.rows]
    assert (scores.operating_point(y, 1, 0.95).threshold > 0) == bool(scored)


@pytest.mark.parametrize(
    ("fewest", "sources", "count"),
    [(1, ("held out",) * 2, 3), (99, ("cross-fitted", "out of fold"), 5)],
)
def test_a_cnn_trains_again_for_a_threshold_only_if_it_held_nothing_out(
    fewest, sources, count, scans, tmp_path, monkeypatch
):
    fit, fits = fitting.fit_by_group, []
    monkeypatch.setattr(fitting, "fit_by_group", lambda *args: fits.append(1) or fit(*args))
    monkeypatch.setattr(network, "_FEWEST_HELD_OUT", fewest)
    screening = run(quick("cnn"), scans, tmp_path).metrics["screening"]["cnn"]
    assert len(fits) == count
    assert (screening["folds"][0]["source"], screening["source"]) == sources


def test_the_saved_threshold_flags_new_samples(patients, save, tmp_path):
    config, data = quick("classical", only=["naive_bayes"]), save(patients)
    config.sensitivity, config.data.positive = 0.8, "benign"
    tested = run(config, data, tmp_path / "run").predictions.query("label == 'benign'")
    model = tmp_path / "run/models/naive_bayes"
    threshold = load_model(model).screening.threshold
    assert (tested["p_benign"] >= threshold).mean() == pytest.approx(0.8, abs=0.02)
    found = predict(model, data)
    assert found["flagged"].tolist() == (found["p_benign"] >= threshold).tolist()

    config.sensitivity = None
    assert "flagged" not in run(config, data, tmp_path / "off").predictions
    assert "flagged" not in predict(tmp_path / "off/models/naive_bayes", data)


class OnColumn(ClassifierMixin, BaseEstimator):
    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X[:, [self.column]], y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X[:, [self.column]])


@pytest.mark.parametrize("names", [["healthy", "sick"], ["healthy", "cancer"], ["a", "sick", "z"]])
def test_the_screen_clears_few_positives_and_the_second_model_settles_the_rest(names):
    rng = np.random.default_rng(0)
    y = np.array(names)[rng.integers(len(names), size=6000)]
    sick = y == names[1]
    X = rng.normal(size=(6000, 2)) + np.outer(sick, [2.5, 5])
    model = ScreeningClassifier(OnColumn(0), OnColumn(1), 0.98, 0.98, names[1], 0).fit(
        X[:3000], y[:3000]
    )
    X, sick = X[3000:], sick[3000:]
    passed_on, called = model.is_uncertain(X), model.predict(X) == names[1]
    assert 0.1 < passed_on.mean() < 0.6
    assert (~passed_on & ~called)[sick].mean() == pytest.approx(0.02, abs=0.015)
    assert (~passed_on & called)[~sick].mean() == pytest.approx(0.02, abs=0.015)
    assert (called == sick)[passed_on].mean() > 0.98
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_run_tells_the_ensemble_its_positive_class(patients, save, tmp_path):
    config = quick("screening", "paper", ["screening"])
    config.data.positive, config.models.screening.confirm = "benign", {"estimator": "GaussianNB"}
    run(config, save(patients), tmp_path / "run")
    assert load_model(tmp_path / "run/models/screening").pipeline[-1].positive_ == 0
