"""Multiplication nodes in the modules and in the tools that read a network."""

import jax
import numpy as np
import pytest
from flax import nnx
from kan_cases import quick_compilation, random_curves, reference  # noqa: F401

from mammojax import layers
from mammojax.errors import InputError
from mammojax.layers import nnx as twins

X = np.random.default_rng(0).uniform(-1, 1, (60, 3))
FIRST = random_curves(3, 6, 4, adapted=True).replace(
    products=(2, 3), bias=np.linspace(0.5, 1, 6), product_bias=np.array([0.1, -0.2])
)
NETWORK = [FIRST, random_curves(3, 2, 4, seed=1).replace(products=(2,))]


def by_hand(network, x=X):
    for curves in network:
        sums = list(reference(curves.replace(products=(), product_bias=None), x).T)
        nodes = [np.prod([sums.pop() for _ in range(n)], axis=0) for n in curves.products[::-1]]
        x = np.column_stack(sums + nodes[::-1])
        if curves.product_bias is not None:
            x[:, len(sums) :] += curves.product_bias
    return x


def test_both_kinds_of_module_multiply_their_last_sums():
    model, variables = layers.to_linen(NETWORK)
    np.testing.assert_allclose(jax.jit(model.apply)(variables, X), by_hand(NETWORK), atol=1e-4)
    np.testing.assert_allclose(twins.to_nnx(NETWORK)(X), by_hand(NETWORK), atol=1e-4)

    twin = twins.KANLayer(3, 3, products=(2, 3), use_bias=True, rngs=nnx.Rngs(0))
    layer = layers.KANLayer(3, products=(2, 3), use_bias=True)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), X)["params"]
    assert {name: getattr(twin, name).shape for name in shapes} == jax.tree.map(np.shape, shapes)
    assert shapes["coef"].shape == (3, 8, 6) and shapes["product_bias"].shape == (2,)


@pytest.mark.parametrize("products", [(1,), (2, 2, 2), 2, (2.5,)])
def test_impossible_products_are_refused(products):
    with pytest.raises(InputError, match="products"):
        layers.KANLayer(2, products=products).init(jax.random.key(0), X)


def test_refining_and_pruning_keep_the_outputs():
    finer = layers.refine_grid(FIRST, 9)
    np.testing.assert_allclose(by_hand([finer]), by_hand([FIRST]), atol=1e-6)
    mask = np.array([[1.0, 1], [0, 0], [1, 1]])
    idle = [FIRST, NETWORK[1].replace(mask=mask)]
    small = layers.prune(idle, X, 1e-9)
    assert small[0].products == (3,) and small[0].out_features == 4
    np.testing.assert_allclose(by_hand(small), by_hand(idle), atol=1e-6)


def test_attribution_follows_products():
    found = layers.contributions(NETWORK, X, X[0], [1.0])
    y = by_hand(NETWORK)[:, 0]
    np.testing.assert_allclose(found.sum(axis=1), y - y[0], atol=1e-6)
    assert [e.sum() for e in layers.importance(NETWORK, X).edges] == pytest.approx([1, 1])

    # f(x0) g(x1): the Shapley value of x0 is its change in f times the mean of g's two values.
    sums = random_curves(3, 2, 4).replace(mask=np.eye(3, 2))
    f, g = reference(sums, X).T
    found = layers.contributions(sums.replace(products=(2,)), X, X[0], [1.0])
    np.testing.assert_allclose(found[:, 0], (f - f[0]) * (g + g[0]) / 2, atol=1e-6)


def test_the_plot_marks_multiplication_nodes():
    lines = layers.plot_network(NETWORK, X).axes[0].lines
    assert sum(line.get_marker() == "x" for line in lines) == 3
    assert sum(line.get_color() == "C0" for line in lines) == 3 * 6 + 3 * 2
