"""A layer's sum by the GPU kernels, under every JAX transformation.

The kernels give the outputs and the backward pass. Forward-mode and higher derivatives fall back
on the plain product, which stores the basis.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mammojax.layers.kan import kernels
from mammojax.layers.kan.basis import Basis
from mammojax.layers.kan.bspline import bspline, cardinal_bspline, knot_windows
from mammojax.layers.kan.curves import Curves


def by_kernels(curves: Curves, x: jax.Array) -> jax.Array:
    """(batch, in) -> (batch, out) in float32, for any `outside` but "linear"."""
    basis = Basis(curves, x)
    weights = curves.coef * curves.scale_spline[:, None]
    knots = () if basis.knots is None else (basis.knots,)
    precision = None if kernels.INTERPRET else kernels.ALGORITHM
    base = jnp.matmul(curves.activation(x), curves.scale_base, precision=precision)
    return base + _splines(curves.spline_order, basis.position, weights, *knots)


def _plain(order: int, position: jax.Array, weights: jax.Array, *knots: jax.Array) -> jax.Array:
    """What `_splines` computes. `knots` holds one array, or none if they are uniform."""
    if knots:
        windows = knot_windows(jax.lax.stop_gradient(knots[0])[None], order, 2)
        values = bspline(position[..., None], *windows, 0)
    else:
        centres = jnp.arange(weights.shape[1], dtype=position.dtype)[None, None]
        values = cardinal_bspline(position[..., None] - centres, order, 0)
    return jnp.tensordot(values, weights, precision="highest")


def _table(order: int, knots: Sequence[jax.Array]) -> jax.Array | None:
    return kernels.knot_table(knots[0], order) if knots else None


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _splines(order: int, position: jax.Array, weights: jax.Array, *knots: jax.Array) -> jax.Array:
    return kernels.forward(order, _table(order, knots), position, weights)


@_splines.defjvp
def _splines_jvp(order: int, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _splines(order, *primals), _change.bind(*tangents[:2], *primals, order=order)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _gradients(
    order: int, pull: jax.Array, position: jax.Array, weights: jax.Array, *knots: jax.Array
) -> tuple[jax.Array, jax.Array]:
    arguments = order, _table(order, knots), position, weights, pull
    return kernels.to_position(*arguments), kernels.to_weights(*arguments)


@_gradients.defjvp
def _gradients_jvp(order: int, primals: tuple, tangents: tuple) -> tuple:
    def plain(pull: jax.Array, *arrays: jax.Array) -> tuple:
        return jax.vjp(functools.partial(_plain, order), *arrays)[1](pull)[:2]

    return jax.jvp(plain, primals, tangents)


# How `_splines` moves with its first two arrays. A primitive, since `custom_vjp` would forbid
# forward mode: only its transpose uses the kernels.
_change = Primitive("kan_spline_change")


def _plain_change(*arrays: jax.Array, order: int) -> jax.Array:
    changes, moving, knots = arrays[:2], arrays[2:4], arrays[4:]
    return jax.jvp(lambda *moving: _plain(order, *moving, *knots), moving, changes)[1]


def _at(order: int) -> Callable[..., jax.Array]:
    return functools.partial(_plain_change, order=order)


def _change_shape(*arrays: Any, order: int) -> Any:
    position, weights = arrays[2:4]
    return position.update(shape=(position.shape[0], weights.shape[2]))


def _change_jvp(primals: Sequence, tangents: Sequence, order: int) -> tuple:
    return jax.jvp(_at(order), tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


def _change_batched(_: Any, arrays: Sequence, axes: Sequence, order: int) -> tuple:
    if all(axis is None for axis in axes):
        return _change.bind(*arrays, order=order), None
    return jax.vmap(_at(order), in_axes=tuple(axes))(*arrays), 0


def _change_transposed(pull: Any, *arrays: Any, order: int) -> list[jax.Array | None]:
    gradients = _gradients(order, ad.instantiate_zeros(pull), *arrays[2:])
    return [gradients[n] if ad.is_undefined_primal(a) else None for n, a in enumerate(arrays)]


_change.def_impl(_plain_change)
_change.def_abstract_eval(_change_shape)
mlir.register_lowering(_change, mlir.lower_fun(_plain_change, multiple_results=False))
ad.primitive_jvps[_change] = _change_jvp
ad.primitive_transposes[_change] = _change_transposed
batching.fancy_primitive_batchers[_change] = _change_batched
