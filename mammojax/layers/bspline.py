"""The B-spline on uniform knots, in closed form."""

import functools
import math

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
            term = jnp.where(distance < radius, radius - distance, 0) ** power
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
