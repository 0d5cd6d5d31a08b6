"""A KAN's outputs."""

import functools

import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jax.typing import DTypeLike

from mammojax.layers.kan.curves import TRAINED, Array, Curves, Network, layers_of
from mammojax.layers.kan.edge_sum import edge_sum
from mammojax.layers.kan.products import multiplied


@functools.partial(jax.jit, static_argnames=("dtype", "precision"), inline=True)
def kan_forward(
    network: Network,
    x: Array,
    *,
    dtype: DTypeLike | None = None,
    precision: jax.lax.PrecisionLike = None,
) -> jax.Array:
    """The outputs of one layer, or of several in turn: (..., in) -> (..., out).

    Args:
        dtype: dtype of the computation; by default, inferred from inputs and weights.
        precision: precision of the matrix products, as in `flax.linen.Dense`. By default it is
            `jax.default_matmul_precision`, if set, and else the full precision of the dtype.
    """
    if precision is None:
        precision = jax.config.values["jax_default_matmul_precision"] or "highest"
    y = jnp.asarray(x)
    for curves in layers_of(network):
        curves.check(y)
        weights = curves.arrays(TRAINED)
        y, *promoted = promote_dtype(y, *weights.values(), dtype=dtype)
        curves = masked(curves.replace(**dict(zip(weights, promoted, strict=True))))
        rows = y.reshape(-1, curves.in_features)
        rows = edge_sum(curves, rows, precision)
        rows = rows if curves.bias is None else rows + curves.bias[None]
        rows = multiplied(rows, curves.products, curves.product_bias, jnp)
        y = rows.reshape(*y.shape[:-1], curves.width)
    return y


def masked(curves: Curves) -> Curves:
    """The same curves, with the mask multiplied into the scales."""
    if curves.mask is None:
        return curves
    mask = jax.lax.stop_gradient(curves.mask).astype(curves.scale_base.dtype)
    return curves.replace(
        scale_spline=curves.scale_spline * mask, scale_base=curves.scale_base * mask, mask=None
    )
