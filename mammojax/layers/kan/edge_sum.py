"""The sum of a layer's curves, by the fastest method for its shape and device."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from mammojax.layers.kan.basis import Basis, computed_once, stored
from mammojax.layers.kan.curves import Curves
from mammojax.layers.kan.lookup import by_lookup, by_windows, has_short_windows, lookup_cost
from mammojax.platforms import by_platform, has_fixed_shape

# With no more splines than this, their slopes are summed one by one in a single loop.
_FEW_SPLINES = 16
# Beyond this, writing a sum out term by term takes too long to compile.
_MOST_UNROLLED = 40
# With no more basis values than this, other methods save microseconds, and take longer to compile.
_SMALL = 32768


def edge_sum(curves: Curves, x: jax.Array, precision: jax.lax.PrecisionLike) -> jax.Array:
    """(batch, in) -> (batch, out), where `curves` has no mask, and the dtype of `x`."""

    def with_base(splines: Callable[[Curves, jax.Array], jax.Array]) -> Callable:
        return lambda curves, x: (
            splines(curves, x)
            + jnp.matmul(curves.activation(x), curves.scale_base, precision=precision)
        )

    plain = with_base(functools.partial(_by_rows, precision=precision))
    if not has_fixed_shape(x) or not x.size:
        return plain(curves, x)
    # The plain method is soon slow on unequal knots, or on splines that overflow one vector.
    count = curves.coef.shape[1]
    work = x.size * count * (1 if curves.knots is None and count <= 8 else 16)
    on_cpu = with_base(_on_cpu) if max(work, curves.coef.size) > _SMALL else None
    return by_platform(curves, x, default=plain, cpu=on_cpu)


def _method(curves: Curves, batch: int) -> str:
    """The cheapest, by a fit to measured nanoseconds for each sample and input on one core."""
    inputs, count, outputs = curves.coef.shape
    is_uniform = curves.knots is None
    # A loop along the splines is fast only where they fill whole vectors.
    along_splines = (0.35 if count % 8 == 0 else 1.0) if is_uniform else 8.0
    along_batch = (0.55 if is_uniform else 1.3) * max(1, 16 / batch)
    costs = {
        "rows": count * (along_splines + outputs * (0.025 + 0.7 / batch)),
        "columns": count * (along_batch + outputs * (0.03 + 1.5 / batch)) + 2 * outputs / inputs,
        "lookup": lookup_cost(curves, batch),
    }
    return min(costs, key=costs.__getitem__)


@jax.custom_jvp
def _on_cpu(curves: Curves, x: jax.Array) -> jax.Array:
    method = _method(curves, len(x))
    if method == "rows":
        return _by_rows(curves, x, None)
    basis = Basis(curves, x, batch_last=True)
    y = by_lookup(curves, basis) if method == "lookup" else _by_columns(curves, basis.dense())
    return y.astype(x.dtype)


@_on_cpu.defjvp
def _on_cpu_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """Arranged so that its transpose, the backward pass, is fast."""
    (curves, x), (curves_change, x_change) = primals, tangents
    basis, count = Basis(curves, x, batch_last=True), curves.coef.shape[1]
    values, is_sparse = basis.dense(), _method(curves, len(x)) == "lookup"

    def times(columns: jax.Array, kernel: jax.Array) -> jax.Array:
        columns = columns.astype(x.dtype).reshape(-1, len(x))
        kernel = kernel.reshape(len(columns), -1)
        return jax.lax.dot_general(columns, kernel, (((0,), (0,)), ((), ())))

    # The transpose of a stack is one loop, where that of a broadcast is XLA's slow sum.
    if count <= _MOST_UNROLLED:
        parts = [part * curves_change.scale_spline for part in jnp.unstack(curves.coef, axis=1)]
        from_scales = jnp.stack(parts, axis=1)
    else:
        from_scales = curves.coef * curves_change.scale_spline[:, None]
    weights_change = curves_change.coef * curves.scale_spline[:, None] + from_scales
    if is_sparse and has_short_windows(curves):
        from_weights = by_windows(basis, weights_change).astype(x.dtype)
    else:
        from_weights = times(values, weights_change)

    change = x_change.T.astype(values.dtype) * basis.rate
    if is_sparse or count > _FEW_SPLINES:
        # Linear in `change`. Through `jvp`, since JAX 0.7 can transpose no other loop.
        moved = functools.partial(by_lookup, curves, basis)
        from_inputs = jax.jvp(moved, (jnp.zeros(change.shape, change.dtype),), (change,))[1]
        from_inputs = from_inputs.astype(x.dtype)
    else:
        change = stored(change)[:, None]
        slopes = [basis.dense(1, only=j) * change for j in range(count)]
        from_inputs = times(jnp.concatenate(slopes, axis=1), _kernel(curves))

    shares_values = not is_sparse and min(len(x), count * x.shape[1]) > 2 * curves.out_features
    y = _by_columns(curves, values) if shares_values else _on_cpu(curves, x)
    return y, from_weights + from_inputs


def _by_columns(curves: Curves, values: jax.Array) -> jax.Array:
    """`_by_rows` from values of (in, splines, batch), which are faster to compute."""
    # A product with a transposed operand is slow, so the transposes are stored.
    kernel = computed_once(_kernel(curves).T)
    return computed_once(kernel @ values.astype(kernel.dtype).reshape(kernel.shape[1], -1)).T


def _by_rows(curves: Curves, x: jax.Array, precision: jax.lax.PrecisionLike) -> jax.Array:
    """Evaluate every spline, then multiply by all coefficients at once."""
    kernel = _kernel(curves)
    rows = Basis(curves, x).dense().astype(x.dtype).reshape(x.shape[0], len(kernel))
    return jnp.matmul(rows, kernel, precision=precision)


def _kernel(curves: Curves) -> jax.Array:
    """(in x splines, out)."""
    return jnp.reshape(curves.coef * curves.scale_spline[:, None], (-1, curves.out_features))
