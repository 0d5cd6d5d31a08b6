"""A zero-padded 3x3 convolution in a quarter of the multiplications, for CPUs.

This is Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016, arXiv:1509.09308). Each 6 x 6 tile of the
input and the kernel become 36 planes, whose matrix products give 4 x 4 pixels of the result.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

Planes = list[jax.Array]

_INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_OUTPUT_TRANSFORM = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_CORNER_TRANSFORM = np.einsum("iak,jbl->abijkl", *[_OUTPUT_TRANSFORM.reshape(2, 2, 6)] * 2).reshape(
    16, 36
)


def is_accurate(x: jax.Array) -> bool:
    """The transforms cost about seven bits, which are all that bfloat16 has."""
    return x.dtype.itemsize >= 4


def convolve(x: jax.Array, kernels: jax.Array) -> jax.Array:
    """(batch, height, width, in) -> (batch, height, width, out), given `kernel_planes`."""
    batch, height, width, _ = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % 4), (0, -width % 4), (0, 0)))
    _, tall, wide, _ = x.shape
    y = _output((input_planes(x) @ kernels).reshape(6, 6, batch, tall // 4, wide // 4, -1))
    return y.reshape(batch, tall, wide, -1)[:, :height, :width]


def input_planes(x: jax.Array) -> jax.Array:
    """(batch, height, width, in), with sides that 4 divides -> (36, tiles, in)"""
    return _input_planes(x, x.shape)


def kernel_planes(kernel: jax.Array) -> jax.Array:
    """(3, 3, in, out) -> (36, in, out)"""
    both_ways = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM).astype(kernel.dtype)
    return (both_ways @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _input_planes(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    _, height, width, channels = shape
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    x = _stacked(_INPUT_TRANSFORM, [x[:, i : i + height : 4] for i in range(6)], 0)
    x = _stacked(_INPUT_TRANSFORM, [x[:, :, :, j : j + width : 4] for j in range(6)], 1)
    return x.reshape(36, -1, channels)


def _input_gradient(shape: tuple[int, ...], _: None, d_planes: jax.Array) -> tuple[jax.Array]:
    batch, height, width, channels = shape
    d = d_planes.reshape(6, 6, batch, height // 4, width // 4, channels)
    d = _overlapped([d[:, j] for j in range(6)], axis=3)
    return (_overlapped(list(d), axis=1).reshape(shape),)


@jax.custom_vjp
def _output(products: jax.Array) -> jax.Array:
    """(6, 6, batch, rows, columns, out) -> (batch, rows, 4, columns, 4, out)"""
    return _stacked(_OUTPUT_TRANSFORM, list(_stacked(_OUTPUT_TRANSFORM, list(products), 3)), 4)


def _output_gradient(_: None, d: jax.Array) -> tuple[jax.Array]:
    d = _stacked(_OUTPUT_TRANSFORM.T, jnp.unstack(settled(d), axis=4), 0)
    return (_stacked(_OUTPUT_TRANSFORM.T, jnp.unstack(d, axis=3), 0),)


# JAX's own gradients of the slices would fill whole arrays with zeros.
_input_planes.defvjp(lambda x, shape: (_input_planes(x, shape), None), _input_gradient)
_output.defvjp(lambda products: (_output(products), None), _output_gradient)


def pool_corners(products: jax.Array) -> jax.Array:
    """(36, tiles, out) -> (4, 2, 2, tiles, out): each corner of each tile's 2 x 2 pools."""
    corners = _CORNER_TRANSFORM.astype(products.dtype) @ settled(products).reshape(36, -1)
    return corners.reshape(4, 2, 2, *products.shape[1:])


def _overlapped(planes: Planes, axis: int) -> jax.Array:
    """Transform back along one side of the tiles, and add their edges to their neighbours."""
    before, *own, after = settled(_combine(_INPUT_TRANSFORM.T, planes))
    own[0] += _shift(after, axis, 1)
    own[3] += _shift(before, axis, -1)
    return jnp.stack(settled(own), axis + 1)


def _combine(matrix: np.ndarray, planes: Sequence[jax.Array]) -> Planes:
    """A small constant matrix times a list of arrays, skipping its zeros."""
    sums = ([float(c) * p for c, p in zip(row, planes, strict=True) if c] for row in matrix)
    return [total(terms) for terms in sums]


def _stacked(matrix: np.ndarray, planes: Sequence[jax.Array], axis: int) -> jax.Array:
    return jnp.stack(settled(_combine(matrix, planes)), axis)


def total(planes: Planes) -> jax.Array:
    return sum(planes[1:], planes[0])


def _shift(x: jax.Array, axis: int, by: int) -> jax.Array:
    """Move values along an axis, filling with zeros."""
    edges = [(by, -by, 0) if index == axis else (0, 0, 0) for index in range(x.ndim)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), edges)


def settled[T](arrays: T) -> T:
    """Have XLA store these, and not compute them again inside each of their users."""
    return jax.lax.optimization_barrier(arrays)
