"""Penalties, importance, pruning, plots and formulas."""

import io

import jax
import numpy as np
import pytest
import sympy
from kan_cases import quick_compilation, random_curves, reference, reference_edges  # noqa: F401
from scipy.interpolate import make_interp_spline
from scipy.stats import entropy

from mammojax import layers
from mammojax.errors import InputError
from mammojax.layers import Curves, fit_formulas, importance, keep_edges, plot_network, prune
from mammojax.layers.kan.interpretation.shapes import SHAPES

X = np.random.default_rng(0).uniform(-1, 1, (300, 3))


def drawn(functions, low=-1.0, high=1.0):
    """The layer whose edge from i to o follows functions[i][o], or is flat where that is None."""
    points = np.linspace(low, high, 60)
    splines = [
        make_interp_spline(points, np.column_stack([f(points) if f else 0 * points for f in row]))
        for row in functions
    ]
    coef = np.stack([spline.c for spline in splines])
    knots = np.stack([spline.t for spline in splines])
    knots[:, :3] -= 1e-9 * np.arange(3, 0, -1)
    knots[:, -3:] += 1e-9 * np.arange(1, 4)
    return Curves(coef, np.ones(coef.shape[::2]), np.zeros(coef.shape[::2]), knots=knots)


@pytest.fixture(scope="module")
def network():
    """exp(sin(pi x0) + x1^2), beside a faint node, a constant one and one that leads nowhere."""
    first = [
        [lambda x: np.sin(np.pi * x), np.abs, np.ones_like, None],
        [np.square, None, None, None],
        [lambda x: 1e-6 * x, None, None, np.cos],
    ]
    last = [[np.exp], [lambda x: 1e-6 * x], [lambda x: x - 1], [None]]
    return [drawn(first), drawn(last, -1.1, 2.1)]


def test_penalties_match_their_definitions_and_have_gradients_on_dead_edges():
    curves = random_curves(3, 2, 6, adapted=True).replace(mask=np.array([[1.0, 0], [1, 1], [0, 0]]))
    model, variables = layers.to_linen([random_curves(3, 3, 4, seed=1), curves])

    def penalties(variables):
        last = layers.trace_layers(model, variables, X)[1][1]
        found = [layers.l1_penalty(*last), layers.entropy_penalty(*last)]
        return sum(found) + layers.smoothness_penalty(last.curves), (last.inputs, found)

    gradients, (hidden, found) = jax.jit(jax.grad(penalties, has_aux=True))(variables)
    sizes = reference_edges(curves, hidden).std(axis=0).ravel()
    np.testing.assert_allclose(found, [sizes.sum(), entropy(sizes)], rtol=1e-4)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradients["grid"]))
    moved = np.abs(np.asarray(gradients["params"]["layers_1"]["coef"])).sum(axis=1) > 0
    np.testing.assert_array_equal(moved, curves.mask)


def test_smoothness_is_free_for_straight_splines_on_any_knots():
    straight = layers.adapt_grid(drawn([[lambda x: 3 * x]] * 3), X**3, 9)
    rough = random_curves(2, 2, 5)
    found = jax.jit(lambda: [layers.smoothness_penalty(c) for c in (straight, rough)])()
    differences = np.diff(rough.coef * rough.scale_spline[:, None], 2, axis=1)
    np.testing.assert_allclose(found, [0, np.square(differences).sum()], rtol=1e-5, atol=1e-8)


def test_importance_is_shared_in_proportion_to_spread(network):
    shares = importance(network, X)
    spreads = np.array([np.sin(np.pi * X[:, 0]).std(), np.square(X[:, 1]).std(), 0])
    np.testing.assert_allclose(shares.inputs, spreads / spreads.sum(), atol=1e-4)
    np.testing.assert_allclose(shares.nodes[1], [1, 0, 0, 0], atol=1e-4)
    assert [edges.sum() for edges in shares.edges] == pytest.approx([1, 1])


def test_contributions_sum_to_the_change_and_split_a_sum_into_its_terms():
    deep = [random_curves(3, 4, 5, adapted=True), random_curves(4, 2, 5, outside="linear")]
    start, weights = X[0], np.array([2.0, -1.0])
    found = layers.contributions(deep, X, start, weights)
    y = reference(deep, X) @ weights
    np.testing.assert_allclose(found.sum(axis=1), y - y[0], atol=1e-9)
    terms = reference_edges(deep[0], X)[..., 1]
    found = layers.contributions(deep[0], X, start, [0, 1, 0, 0])
    np.testing.assert_allclose(found, terms - terms[0], atol=1e-9)


def test_pruning_gives_a_smaller_network_with_the_same_outputs(network):
    small = prune(network, X)
    assert [curves.mask.tolist() for curves in small] == [[[1], [1], [0]], [[1]]]
    np.testing.assert_allclose(reference(small, X), reference(network, X), atol=1e-5)
    assert [c.coef.shape for c in prune(small, X, 0)] == [c.coef.shape for c in small]


def test_removed_edges_leave_their_means():
    network = [random_curves(3, 2, 4), random_curves(2, 2, 4, seed=1)]
    nothing = keep_edges(network, X, [np.zeros((3, 2)), np.ones((2, 2))])
    np.testing.assert_allclose(reference(nothing, X) - reference(network, X).mean(0), 0, atol=1e-9)
    with pytest.raises(InputError, match="each layer"):
        keep_edges(network, X, [np.ones((3, 2))])


def test_the_plot_draws_each_live_edge_and_takes_any_names(network):
    figure = plot_network(prune(network, X), X, ["$x_$", "<b>", "unused"])
    curves = [line.get_ydata() for line in figure.axes[0].lines if line.get_color() == "C0"]
    bowl = np.square(np.linspace(X[:, 1].min(), X[:, 1].max(), len(curves[1])))
    assert len(curves) == 3 and np.corrcoef(curves[1], bowl)[0, 1] > 0.9999
    assert [text.get_text() for text in figure.axes[0].texts] == ["$x_$", "<b>", "unused"]
    figure.savefig(io.BytesIO(), format="svg")
    with pytest.raises(InputError, match="name for each"):
        plot_network(network, X, ["x"])


def test_the_formula_of_a_network_comes_with_its_error(network):
    y = np.exp(np.sin(np.pi * X[:, 0]) + X[:, 1] ** 2)
    noise = np.random.default_rng(0).normal(0, 0.01, len(y))
    (formula,) = fit_formulas(prune(network, X), X, y + noise, names=["x", "mean y", "lambda"])
    x, mean_y, _ = formula.symbols
    assert not formula.exact and "a fit" in str(formula) and not formula.expression.has(sympy.pi)
    assert formula.error == pytest.approx(0.01, rel=0.1)
    assert formula.held_out_error == pytest.approx(0.01, rel=0.25)
    np.testing.assert_allclose(formula(X), y, atol=0.02)

    (formula,) = fit_formulas(prune(network, X), X, y, ["x", "mean y", "lambda"], tuple(SHAPES))
    assert formula.exact and formula.expression == sympy.exp(sympy.sin(sympy.pi * x) + mean_y**2)


def test_multiplication_nodes_are_read_as_products():
    factors = drawn([[lambda x: np.sin(2 * x), None], [None, np.exp], [None, None]])
    y = np.sin(2 * X[:, 0]) * np.exp(X[:, 1])
    (formula,) = fit_formulas(factors.replace(products=(2,)), X, y, "abc", ["sin", "exp"])
    assert formula.exact and str(formula.expression) == "exp(b)*sin(2*a)"


@pytest.mark.parametrize(
    "text",
    [
        "0.7*x - 2",
        "x**3",
        "1/(x + 1.3)",
        "-2*sqrt(1.2 - x)",
        "log(x + 2)",
        "exp(-2.3*x)",
        "Abs(x - 0.3)",
        "cos(5.3*x)",
        "tanh(3*x + 1)",
        "exp(-6*x**2)",
    ],
)
def test_each_function_is_recognised_and_holds_beyond_the_samples(text):
    function = sympy.lambdify("x", sympy.sympify(text))
    (formula,) = fit_formulas(
        drawn([[function]]), X[:, :1], function(X[:, 0]), functions=tuple(SHAPES)
    )
    beyond = np.linspace(-1.19, 1.19, 50)
    np.testing.assert_allclose(formula(beyond[:, None]), function(beyond), atol=1e-4)


def test_formulas_refuse_what_they_cannot_do(network):
    for options in (
        {"functions": ["erf"]},
        {"names": "aab"},
        {"y": np.ones(3)},
        {"outputs": [1]},
        {"tolerance": 0},
    ):
        with pytest.raises(InputError):
            fit_formulas(network, X, **options)
    with pytest.raises(InputError, match="Prune"):
        fit_formulas([random_curves(3, 60, 3), random_curves(60, 1, 3)], X, functions=["x"])
