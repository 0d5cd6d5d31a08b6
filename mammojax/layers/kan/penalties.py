"""Penalties that make a KAN sparse or smooth. All work under `jax.jit` and `jax.grad`."""

import jax
import jax.numpy as jnp

from mammojax.layers.kan.basis import Basis
from mammojax.layers.kan.curves import Curves
from mammojax.layers.kan.forward import masked

# Keeps square roots and logarithms differentiable on an edge that is flat.
_TINY = 1e-12


def edge_sizes(curves: Curves, x: jax.Array) -> jax.Array:
    """The standard deviation of each edge's output over the samples: (..., in) -> (in, out).

    It comes from the covariance of the basis, so no (batch, in, out) array is formed.
    """
    curves.check(x)
    curves, rows = masked(curves), jnp.reshape(x, (-1, curves.in_features))
    splines = Basis(curves, rows).dense()
    base = curves.activation(rows.astype(splines.dtype))
    features = jnp.concatenate([splines, base[..., None]], 2)
    features -= features.mean(axis=0, keepdims=True)
    weights = jnp.concatenate(
        [curves.coef * curves.scale_spline[:, None], curves.scale_base[:, None]], axis=1
    ).astype(splines.dtype)
    covariance = jnp.einsum("bij,bik->ijk", features, features, precision="highest") / len(rows)
    variance = jnp.sum(weights * jnp.matmul(covariance, weights, precision="highest"), axis=1)
    return jnp.sqrt(jnp.maximum(variance, 0) + _TINY)


def l1_penalty(curves: Curves, x: jax.Array) -> jax.Array:
    """The sum of the `edge_sizes`, which flattens whole edges."""
    return edge_sizes(curves, x).sum()


def entropy_penalty(curves: Curves, x: jax.Array) -> jax.Array:
    """The entropy in nats of the edges' shares of `l1_penalty`: lowest when one edge has all."""
    sizes = edge_sizes(curves, x)
    shares = sizes / sizes.sum()
    return -jnp.sum(shares * jnp.log(shares))


def smoothness_penalty(curves: Curves) -> jax.Array:
    """The sum of squared second differences of the scaled coefficients (Eilers and Marx 1996).

    On unequal knots the differences are divided ones, so a straight spline still costs nothing.
    """
    curves = masked(curves)
    steps = jnp.diff(curves.coef * curves.scale_spline[:, None], axis=1)
    if curves.knots is not None and curves.spline_order:
        knots, order = jax.lax.stop_gradient(curves.knots), curves.spline_order
        spans = knots[:, order + 1 : -1] - knots[:, 1 : -order - 1]
        factors = spans.mean(axis=1, keepdims=True) / jnp.where(spans > 0, spans, jnp.inf)
        steps = steps.astype(factors.dtype) * factors[..., None]
    return jnp.square(jnp.diff(steps, axis=1)).sum()
