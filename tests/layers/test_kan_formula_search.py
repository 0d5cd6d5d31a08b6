"""Finding formulas, and telling exact ones from fits."""

import numpy as np
import pytest
import sympy
from kan_cases import random_curves
from scipy.special import erf

from mammojax.layers import fit_formulas
from mammojax.layers.kan.interpretation.search.forms import OUTERS, Form

X = np.random.default_rng(0).uniform(1, 3, (240, 3))
SYMBOLS = sympy.symbols("a b c", real=True)


def found(x, y, **options):
    """The network is too large to be read edge by edge, and knows nothing of y."""
    network = [random_curves(x.shape[1], 120, 2), random_curves(120, 1, 2)]
    return fit_formulas(network, x, y, **options)[0]


@pytest.mark.parametrize(
    "text",
    [
        "a*b/(4*pi*c**2)",
        "sqrt(a*b/c)",
        "a/sqrt(10 - b**2/c**2)",
        "(a + b)/(a + c)",
        "a*sin(b*c/2) - 1.7*c",
        "a/(exp(b/c) - 1)",
    ],
)
def test_equations_come_out_exact_and_short(text):
    equation = sympy.sympify(text, dict(zip("abc", SYMBOLS, strict=True)))
    function = sympy.lambdify(SYMBOLS, equation)
    formula = found(X, function(*X.T), names="abc")
    assert formula.exact and "exact" in str(formula)
    assert sympy.count_ops(formula.expression) <= sympy.count_ops(equation) + 2
    np.testing.assert_allclose(formula(5 * X), function(*(5 * X).T), rtol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_units_signs_and_idle_columns_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    x = X * 10.0 ** rng.integers(-9, 9, 3) * rng.choice([-1, 1], 3)
    first, second = rng.choice([-3, -2, -1, 1, 2, 3], 2)
    y = rng.normal() * x[:, 0] ** first * x[:, 2] ** second
    formula = found(x, y)
    a, _, c = formula.symbols
    assert formula.exact and formula.expression.as_coeff_Mul()[1] == a**first * c**second


def test_constants_are_snapped_only_in_an_exact_formula():
    x, y = X[:, :2], np.pi * X[:, 0] * X[:, 1]
    assert str(found(x.astype(np.float32), y.astype(np.float32)).expression) == "pi*x0*x1"
    fit = found(x, y.round(4))
    assert not fit.exact and fit.expression.as_coeff_Mul()[0].is_Float
    assert float(fit.expression.as_coeff_Mul()[0]) == pytest.approx(np.pi, rel=1e-5)
    assert str(found(x, y.round(4), tolerance=1e-5).expression) == "pi*x0*x1"


def test_a_close_approximation_is_not_called_exact():
    x = (X[:, :1] / 2 + 0.5).astype(np.float32)
    formula = found(x, erf(x))
    assert not formula.exact and formula.held_out_error < 1e-3


@pytest.mark.parametrize("x", [X[:1], X[:3], np.tile(X[:3], (20, 1)), np.ones((20, 2))])
def test_too_few_points_to_hold_any_out_give_a_fit(x):
    formula = found(x, x[:, 0] ** 2)
    assert not formula.exact and np.isnan(formula.held_out_error) and np.isfinite(formula(x)).all()


@pytest.mark.parametrize("value", [0, 3])
def test_a_constant_is_exact(value):
    formula = found(X, np.full(len(X), value))
    assert formula.exact and formula.expression == value


@pytest.mark.parametrize("outer", OUTERS)
def test_an_empty_sum_is_zero_under_any_outer_function(outer):
    form, y = Form(outer, (), np.zeros(0)), np.ones(len(X))
    with np.errstate(divide="ignore"):
        value = form.value(np, X.T, X.T, y)
        assert value == outer.apply(np, np.zeros(1))[0]
        expression = form.value(sympy, SYMBOLS, X.T, y)
    if np.isfinite(value):
        assert float(expression) == pytest.approx(value)
    else:
        assert not expression.is_finite
