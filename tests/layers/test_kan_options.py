"""The base activation and the initialisers, as arguments."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from kan_cases import quick_compilation  # noqa: F401

from mammojax import layers
from mammojax.layers import nnx as twins
from mammojax.layers.kan import host

X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
OPTIONS = {
    "activation": jnp.tanh,
    "use_bias": True,
    "coef_init": nn.initializers.ones,
    "scale_spline_init": nn.initializers.constant(0.5),
    "scale_base_init": nn.initializers.constant(2.0),
    "bias_init": nn.initializers.constant(-1.0),
}
# B-splines sum to 1, so each edge is 0.5 + 2 tanh(x).
EXPECTED = np.tile((0.5 + 2 * np.tanh(X)).sum(axis=1, keepdims=True) - 1, 2)


def test_both_frameworks_take_them_and_hand_them_on():
    layer, twin = layers.KANLayer(2, **OPTIONS), twins.KANLayer(3, 2, **OPTIONS, rngs=nnx.Rngs(0))
    rebuilt, variables = layers.to_linen(twin.curves())
    for outputs in (
        layer.apply(layer.init(jax.random.key(0), X), X),
        twin(X),
        rebuilt.apply(variables, X),
        twins.to_nnx(layers.adapt_grid(twin.curves(), X))(X),
    ):
        np.testing.assert_allclose(outputs, EXPECTED, atol=1e-5)


def test_penalties_and_the_tools_on_the_host_follow_the_activation():
    curves = twins.KANLayer(3, 2, **OPTIONS, rngs=nnx.Rngs(0)).curves()
    np.testing.assert_allclose(layers.edge_sizes(curves, X)[:, 0], 2 * np.tanh(X).std(0), rtol=1e-4)
    (on_host,), (x, y) = host.activations(curves, X)
    np.testing.assert_allclose(y, EXPECTED, atol=1e-5)
    slopes = host.edges(on_host, 0, x[:, 0], slope=True)[:, 0]
    np.testing.assert_allclose(slopes, 2 / np.cosh(x[:, 0]) ** 2, atol=1e-12)
