import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from mammojax.estimators import RBFNNClassifier
from mammojax.layers.rbf import KERNELS


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    checks = check_estimator(RBFNNClassifier(centres=6))
    assert {check["status"] for check in checks} <= {"passed", "skipped"}


def test_auc_on_wdbc():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model, (X, y) = RBFNNClassifier(random_state=0), load_breast_cancer(return_X_y=True)
    assert cross_val_score(model, X, y, cv=folds, scoring="roc_auc").mean() >= 0.99


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_learns_a_curved_boundary_whatever_the_units(kernel):
    X, y = make_moons(900, noise=0.2, random_state=5)
    X = X * [1e-6, 1e6] + [5, -1e9]
    model = RBFNNClassifier(kernel=kernel, normalise=kernel.startswith("inverse"), random_state=0)
    assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.92


def test_the_start_is_k_means_and_ridge_regression_and_training_moves_all_of_it():
    X, y = make_moons(300, noise=0.3, random_state=0)
    model = RBFNNClassifier(calibration_fraction=0, random_state=0).fit(X, y)
    start, inputs = model.start_["params"], np.arcsinh((X - X.mean(0)) / X.std(0))
    distances = cdist(inputs, start["hidden"]["centres"])
    nearest = distances[y == 0, :16].argmin(axis=1)
    means = [inputs[y == 0][nearest == centre].mean(axis=0) for centre in range(16)]
    np.testing.assert_allclose(start["hidden"]["centres"][:16], means, atol=0.02)
    units = np.exp(-0.5 * np.square(distances / np.exp(start["hidden"]["log_widths"])))
    ridge = Ridge(model.ridge * len(X) * units.var(axis=0).mean()).fit(units, 8 * y - 4)
    np.testing.assert_allclose(start["output"]["kernel"][:, 0], ridge.coef_, atol=5e-3)
    np.testing.assert_allclose(start["output"]["bias"], ridge.intercept_, atol=5e-3)
    for layer, arrays in model.variables_["params"].items():
        assert all(abs(arrays[name] - start[layer][name]).max() > 1e-3 for name in arrays)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    truth = expit(2 * X[:, 0] - X[:, 1] ** 2 + 1)
    model = RBFNNClassifier(random_state=0).fit(X[:3000], rng.random(3000) < truth[:3000])
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - truth[3000:]).mean() < 0.04


def test_calibration_tempers_a_network_that_memorised_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 30)), rng.integers(2, size=900)
    models = [
        RBFNNClassifier(calibration_fraction=share, learning_rate=0.1, random_state=0)
        for share in (0.3, 0)
    ]
    tempered, raw = (m.fit(X[:600], y[:600]).predict_proba(X[600:]).max(1).mean() for m in models)
    assert tempered < raw - 0.1


def test_width_multiplies_the_starting_widths():
    X = np.random.default_rng(0).normal(size=(40, 3))
    models = [RBFNNClassifier(4, width=width, epochs=1, random_state=0) for width in (None, 3)]
    plain, wide = (m.fit(X, X[:, 0] > 0).start_["params"]["hidden"]["log_widths"] for m in models)
    np.testing.assert_allclose(np.exp(wide - plain), 3, rtol=1e-5)
