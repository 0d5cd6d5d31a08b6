"""B-splines, elementwise: in closed form on uniform knots, and by recursion on any."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def cardinal_bspline(offset: jax.Array, order: int, derivative: int) -> jax.Array:
    """The centred B-spline on unit knots, or a derivative of it, elementwise.

    With k the order and r_m = (k + 1) / 2 - m, the spline is symmetric:

        B(z) = sum over r_m > 0 of (-1)^m C(k + 1, m) max(r_m - |z|, 0)^k / k!

    Each derivative has the same form with a lower power, so differentiation of any depth, in
    either mode, costs one such pass and stores only `offset`. At a knot, a derivative that jumps
    takes its value from the right.

    Args:
        offset: distance from the spline's centre, in knot intervals. Any shape.
        order: polynomial degree; 3 is cubic.
        derivative: how many times to differentiate.
    """
    power = order - derivative
    if power < 0:
        return jnp.zeros_like(offset)
    distance = jnp.abs(offset)
    terms = []
    for m in range(order // 2 + 1):
        radius = (order + 1) / 2 - m
        if power:
            # Written so that it compiles to one instruction; `maximum` adds two, for NaN.
            reach = radius - distance
            term = jnp.where(reach > 0, reach, 0) ** power
        else:
            term = ((-radius <= offset) & (offset < radius)).astype(offset.dtype)
        terms.append((-1) ** m * math.comb(order + 1, m) / math.factorial(power) * term)
    value = sum(terms[1:], terms[0])
    return jnp.where(offset < 0, value, -value) if derivative % 2 else value


@cardinal_bspline.defjvp
def _cardinal_bspline_jvp(
    order: int, derivative: int, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (offset,), (tangent,) = primals, tangents
    slope = cardinal_bspline(offset, order, derivative + 1)
    return cardinal_bspline(offset, order, derivative), slope * tangent


def knot_windows(
    knots: jax.Array, order: int, axis: int
) -> tuple[list[jax.Array], list[list[jax.Array]]]:
    """The arguments of `bspline` for all splines on `knots`, which take their place on `axis`."""
    count = knots.shape[axis] - order - 1

    def windows(values: jax.Array, length: int) -> list[jax.Array]:
        starts = range(values.shape[axis] - length + 1)
        return [jax.lax.slice_in_dim(values, m, m + length, axis=axis) for m in starts]

    inverses = []
    for degree in range(order + 1):
        first, *_, last = windows(knots, count + order - degree)
        inverses.append(windows(1 / jnp.where(last > first, last - first, jnp.inf), count))
    return windows(knots, count), inverses


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def bspline(
    x: jax.Array,
    knots: Sequence[jax.Array],
    inverses: Sequence[Sequence[jax.Array]],
    derivative: int,
) -> jax.Array:
    """The B-spline on any knots, or a derivative of it in `x`. All arrays broadcast together.

    This is Cox and de Boor's recursion, on splines divided by the length of their support. Each
    derivative replaces one of its last steps by a difference.

    Args:
        knots: the order + 2 knots of the spline.
        inverses: at [d][m], 1 / (knots[m + d + 1] - knots[m]), or 0 where those coincide.
    """
    order = len(knots) - 2
    past = [x - knot for knot in knots]
    if derivative > order:
        return jnp.zeros_like(past[0])
    pieces = [
        jnp.where((past[m] >= 0) & (past[m + 1] < 0), inverses[0][m] if order else 1, 0)
        for m in range(order + 1)
    ]
    for degree in range(1, order + 1):
        for m in range(order + 1 - degree):
            if degree > order - derivative:
                piece = degree * (pieces[m] - pieces[m + 1])
            else:
                piece = past[m] * pieces[m] - past[m + degree + 1] * pieces[m + 1]
            pieces[m] = piece * inverses[degree][m] if degree < order else piece
    return pieces[0].astype(x.dtype)


@bspline.defjvp
def _bspline_jvp(derivative: int, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return bspline(*primals, derivative), bspline(*primals, derivative + 1) * tangents[0]
