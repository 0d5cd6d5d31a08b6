"""The sum of a layer's splines from their active coefficients alone, at any grid size."""

import jax
import jax.numpy as jnp

from mammojax.layers.kan.basis import IN_BOUNDS, Basis, computed_once
from mammojax.layers.kan.curves import Curves

# Values in one turn of the loop. A small job stays on one thread and in the nearest caches. A large
# one takes turns long enough for XLA to share between threads.
_SHORT_TURN, _LONG_TURN, _LARGE_JOB = 8192, 131072, 1_500_000
# XLA shares a turn that reads more coefficients than this, however little it does with them.
_SHORT_TABLE = 50_000
# LLVM unrolls a loop over fewer outputs than this, and then fails to vectorise it.
_VECTORISED = 24
# Adding to one window takes as long as this many dense splines do.
_WINDOW_OVERHEAD = 20


def lookup_cost(curves: Curves, batch: int) -> float:
    """Nanoseconds for each sample and input, as measured on one core."""
    width = _width(curves, batch)
    return (6 if curves.knots is None else 35) + width * (0.4 if width >= _VECTORISED else 2)


def by_lookup(curves: Curves, basis: Basis, change: jax.Array | None = None) -> jax.Array:
    """The splines' part of the outputs, (batch, out), or how it moves with a `change` of position.

    `basis` has the batch last, and so has `change`.
    """
    inputs, count, outputs = curves.coef.shape
    first, values = basis.active(derivative=int(change is not None))
    batch, dtype = first.shape[1], values.dtype
    weights, width = computed_once(values), _width(curves, batch)
    coef, scales = (
        jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - outputs)])
        for array in (curves.coef, curves.scale_spline)
    )

    def loop(begin: int, turns: int, chunk: int) -> jax.Array:
        # Differentiating the loop must not store (batch, in, out) values.
        @jax.checkpoint
        def turn(total: jax.Array, own: tuple) -> tuple[jax.Array, None]:
            start, change = own

            def part(array: jax.Array, axis: int = 0) -> jax.Array:
                return jax.lax.dynamic_slice_in_dim(
                    array, start, chunk, axis, allow_negative_indices=False
                )

            table = part(coef).reshape(chunk * count, width)
            rows = part(first) + count * jnp.arange(chunk, dtype=jnp.int32)[:, None]
            edges = part(scales)[:, None].astype(dtype) * sum(
                weight[..., None] * table.at[rows + m].get(**IN_BOUNDS).astype(dtype)
                for m, weight in enumerate(part(weights, 1))
            )
            if change is not None:
                # As a product, since a broadcast's transpose would be XLA's slow sum along rows.
                edges *= (change @ jnp.ones((1, width), dtype)).reshape(edges.shape)
            return total + edges, None

        end = begin + turns * chunk
        starts = jnp.arange(begin, end, chunk, dtype=jnp.int32)
        changes = None if change is None else change[begin:end].reshape(turns, -1, 1)
        total = jax.lax.scan(turn, jnp.zeros((chunk, batch, width), dtype), (starts, changes))[0]
        return jnp.ones(chunk, dtype) @ total.reshape(chunk, -1)

    chunk = _chunk(inputs, count, width, batch)
    turns, rest = divmod(inputs, chunk)
    total = loop(0, turns, chunk)
    total = total + loop(inputs - rest, 1, rest) if rest else total
    return total.reshape(batch, width)[:, :outputs]


def has_short_windows(curves: Curves) -> bool:
    """Whether `by_windows` stores less than the dense basis, and is faster."""
    _, count, outputs = curves.coef.shape
    return count >= (curves.spline_order + 1) * outputs + _WINDOW_OVERHEAD and (
        curves.coef.size < 2**31
    )


def by_windows(basis: Basis, weights: jax.Array) -> jax.Array:
    """The sum of the splines times `weights`, (in, splines, out), as one gather.

    It stores each input's active weights, and its transpose adds to those alone.
    """
    inputs, count, outputs = weights.shape
    first, values = basis.active()
    starts = outputs * (first + count * jnp.arange(inputs, dtype=jnp.int32)[:, None])
    windows = jax.lax.gather(
        weights.astype(values.dtype).ravel(),
        starts[..., None],
        jax.lax.GatherDimensionNumbers((2,), (), (0,)),
        (len(values) * outputs,),
        mode=IN_BOUNDS["mode"],
    ).reshape(*first.shape, len(values), outputs)
    return jnp.sum(windows * jnp.moveaxis(computed_once(values), 0, 2)[..., None], axis=(0, 2))


def _width(curves: Curves, batch: int) -> int:
    """The outputs to compute: more than there are, where that is faster and pays for the copy."""
    _, count, outputs = curves.coef.shape
    return _VECTORISED if 6 < outputs < _VECTORISED and batch > count else outputs


def _chunk(inputs: int, count: int, width: int, batch: int) -> int:
    """The inputs in one turn: a divisor of them all, if one is near."""
    if inputs * batch * max(width, _VECTORISED) > _LARGE_JOB:
        most = _LONG_TURN // (batch * width)
    else:
        most = min(_SHORT_TURN // (batch * width), _SHORT_TABLE // (count * width))
    most = max(1, min(inputs, most))
    return min(range(most, most // 2, -1), key=lambda size: inputs % size > 0)
