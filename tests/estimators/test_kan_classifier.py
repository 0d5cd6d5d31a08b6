import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from mammojax.estimators import KANClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    assert {check["status"] for check in check_estimator(KANClassifier())} <= {"passed", "skipped"}


def test_three_classes_on_unscaled_columns():
    assert cross_val_score(KANClassifier(random_state=0), *load_wine(return_X_y=True)).mean() > 0.93


def test_learns_a_curved_boundary_whatever_the_units():
    X, y = make_moons(900, noise=0.2, random_state=5)
    X = X * [1e-6, 1e6] + [5, -1e9]
    assert KANClassifier(random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.93


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    truth = expit(2 * X[:, 0] - X[:, 1] ** 2 + 1)
    model = KANClassifier(random_state=0).fit(X[:3000], rng.random(3000) < truth[:3000])
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - truth[3000:]).mean() < 0.04


def test_calibration_tempers_a_network_that_memorised_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 30)), rng.integers(2, size=900)
    options = {"weight_decay": 0.0, "random_state": 0}
    confidence = [
        model.fit(X[:600], y[:600]).predict_proba(X[600:]).max(axis=1).mean()
        for model in (KANClassifier(**options), KANClassifier(validation_fraction=0, **options))
    ]
    assert confidence[0] < 0.65 < 0.85 < confidence[1]


def test_a_column_that_was_constant_in_training_has_no_effect():
    X, y = make_moons(100, random_state=0)
    X[:, 1] = 0.1
    model = KANClassifier(random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X * [1, 50]))


@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_and_figures_name_the_column_that_decides(classes):
    X = np.random.default_rng(0).normal(size=(120, 2))
    model = KANClassifier(random_state=0).fit(X, np.digitize(X[:, 1], [-0.5, 0.5][: classes - 1]))
    found = model.contributions(X)
    assert np.abs(found[:, 1]).mean() > 4 * np.abs(found[:, 0]).mean()
    rows = np.vstack([X, model.mean_])
    logits = model._logits(model.variables_, model._network_inputs(rows)) / model.temperature_
    logits = logits - logits[:, ::-1] if classes == 2 else logits
    change = (logits[:-1] - logits[-1])[np.arange(len(X)), model.predict(X)]
    np.testing.assert_allclose(found.sum(axis=1), change, atol=1e-3)

    bars, panels, _ = model.figures(X, ["noise", "$size"]).values()
    assert [label.get_text() for label in bars.axes[0].get_yticklabels()] == ["$size", "noise"]
    assert [axes.get_xlabel() for axes in panels.axes] == ["$size", "noise"]


@pytest.mark.parametrize("classes", [2, 3])
def test_formulas_in_the_raw_columns_give_the_probabilities(classes):
    rng = np.random.default_rng(0)
    X = rng.normal([50, -3], [10, 0.1], (300, 2))
    score = (X[:, 0] - 50) / 5 + rng.logistic(size=300)
    y = np.digitize(score, [0] if classes == 2 else [-1, 1])
    model = KANClassifier((), random_state=0).fit(X, y)
    first, last = (model.formula(X, names=["age", "size"], target=k) for k in (0, -1))
    p = model.predict_proba(X)
    found = last(X) if classes == 2 else last(X) - first(X)
    assert np.sqrt(np.mean(np.square(found - np.log(p[:, -1] / p[:, 0])))) < 0.1 * found.std()
    assert not last.exact and "age" in str(last)
    if classes == 2:
        np.testing.assert_allclose(first(X), -found, atol=0.5)
    with pytest.raises(ValueError, match="target"):
        model.formula(X, target=classes)
