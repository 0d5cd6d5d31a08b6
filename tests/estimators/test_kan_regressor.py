from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import skops.io
import sympy
from scipy.optimize import rosen
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from mammojax.errors import InputError, TrainingError
from mammojax.estimators import KANRegressor
from mammojax.estimators.kan import regressor as kan_regressor
from mammojax.estimators.kan import solvers, steps
from mammojax.training.lbfgs import lbfgs

X, TEST = np.random.default_rng(0).uniform(-1, 1, (2, 1000, 2))


def target(X):
    return np.exp(np.sin(np.pi * X[:, 0]) + X[:, 1] ** 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    checks = check_estimator(KANRegressor(hidden=(), grid_sizes=2))
    assert {check["status"] for check in checks} <= {"passed", "skipped"}


def test_refinement_reaches_the_error_that_pykan_published():
    model = KANRegressor(hidden=1, random_state=0).fit(X, target(X))
    assert np.sqrt(np.mean(np.square(model.predict(TEST) - target(TEST)))) < 1.2e-5
    loaded = skops.io.loads(
        skops.io.dumps(model), trusted=["mammojax.estimators.kan.regressor.KANRegressor"]
    )
    np.testing.assert_array_equal(loaded.predict(TEST), model.predict(TEST))


def test_pruning_and_symbolic_fitting_recover_the_formula():
    table, y = pd.DataFrame(X[:300], columns=["x", "y"]), target(X[:300])
    model = KANRegressor(5, grid_sizes=(5, 10), sparsity=1e-3, random_state=0).fit(table, y)
    assert [curves.out_features for curves in model.curves()] == [1, 1]
    formula = model.formula(table, y)
    first, second = formula.symbols
    assert formula.expression == sympy.exp(sympy.sin(sympy.pi * first) + second**2)
    assert (first.name, second.name) == ("x", "y") and formula.error < 1e-12


def test_noise_is_not_fitted_and_idle_columns_are_pruned_whatever_the_units():
    X, y = make_friedman1(600, n_features=7, noise=1, random_state=0)
    X, y = X * np.geomspace(1e-6, 1e6, 7) + 3, y * 1e5
    X[:400, 6] = 0
    model = KANRegressor((), sparsity=0.01, random_state=0).fit(X[:400], y[:400])
    assert model.curves()[0].mask.ravel().tolist() == [1, 1, 1, 1, 1, 0, 0]
    assert model.score(X[400:], y[400:]) > 0.85


def test_both_solvers_fit_several_targets_alike():
    x, y = X[:100], np.column_stack([np.sin(X[:100].sum(axis=1)), 50 * X[:100, 0] ** 2])
    y = y + np.random.default_rng(0).normal(size=y.shape) * [0.05, 1]
    first, second = (
        KANRegressor(2, grid_sizes=3, solver=solver, random_state=0).fit(x, y).predict(x)
        for solver in ("gauss-newton", "lbfgs")
    )
    assert ((first - y).std(axis=0) < [0.06, 1.2]).all()
    assert ((first - second).std(axis=0) < [0.03, 0.6]).all()


@pytest.mark.parametrize(("function", "text"), [(np.prod, "x0*x1"), (np.sum, "x0 + x1")])
def test_a_product_and_a_sum_through_two_hidden_layers_come_out_short(function, text):
    x, y = X[:100], function(X[:100], axis=1)
    formula = KANRegressor((2, 2), grid_sizes=3, random_state=0).fit(x, y).formula(x, y)
    assert formula.exact and str(formula.expression) == text


@pytest.mark.parametrize("seed", range(3))
def test_both_ways_to_a_gauss_newton_step_agree(seed):
    rng, shapes = np.random.default_rng(seed), [(4, 5, 3), (3, 5, 1)]
    coefs = [rng.normal(size=shape) for shape in shapes]
    roots = [rng.normal(size=(shape[0], 5, 4)) for shape in shapes]
    strengths = [0.3 * (rng.random(shape[::2]) < 0.8) for shape in shapes]
    penalties = [steps.Penalty(r @ r.mT, s) for r, s in zip(roots, strengths, strict=True)]
    part = steps.Linearised(
        rng.normal(size=20),
        [rng.normal(size=(20, *shape[:2])) for shape in shapes],
        [rng.normal(size=(20, shape[2])) for shape in shapes],
    )
    expected = steps.in_coefficients([part], coefs, penalties)(0.01)
    step = steps.in_samples(part, coefs, penalties, np.zeros((3, *part.residuals.shape * 2)))
    for found, wanted in zip(step(0.01), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)


def test_lbfgs_runs_on_the_host_in_place_of_a_tpu(monkeypatch):
    seen = set()

    def record(loss, coefs, *_, **__):
        seen.add((jax.config.jax_default_device, jax.config.jax_enable_x64))
        return SimpleNamespace(params=coefs)

    monkeypatch.setattr(solvers, "lbfgs", record)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    KANRegressor((), grid_sizes=2, solver="lbfgs").fit(X[:30], X[:30, 0])
    assert seen == {(jax.local_devices(backend="cpu")[0], True)}


def test_groups_stay_on_one_side_of_the_inner_split(monkeypatch):
    seen, refinement = [], kan_regressor.Refinement
    monkeypatch.setattr(kan_regressor, "Refinement", lambda *a: seen.append(a) or refinement(*a))
    groups = np.arange(60) // 3
    KANRegressor((), grid_sizes=2).fit(X[:60], groups, groups=groups)
    _, y, _, held_out, *_ = seen[0]
    assert held_out.any() and not set(y[held_out, 0]) & set(y[~held_out, 0])


@pytest.mark.parametrize("rows", [np.zeros((9, 2)), X[:1], X[:3], X[:20] > 0])
def test_degenerate_tables_give_finite_predictions(rows):
    y = np.arange(len(rows), dtype=float)
    model = KANRegressor(2, sparsity=0.01, random_state=0).fit(rows, y)
    assert np.isfinite(model.predict(TEST)).all()
    assert model.predict(rows).mean() == pytest.approx(y.mean(), abs=0.5)
    with pytest.raises(InputError, match="grid_sizes"):
        KANRegressor(grid_sizes=()).fit(rows, y)


def test_lbfgs_solves_rosenbrocks_valley_and_stops():
    def valley(point):
        return jnp.sum(100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2)

    start = np.array([-1.2, 1, 0.5], np.float32)
    best = lbfgs(valley, start)
    np.testing.assert_allclose(best.params, 1, atol=1e-3)
    assert best.steps < 200
    early = lbfgs(valley, start, steps=3)
    assert early.steps == 3 and early.loss == pytest.approx(rosen(np.array(early.params)), 1e-4)
    with pytest.raises(TrainingError):
        lbfgs(valley, start * np.nan)
