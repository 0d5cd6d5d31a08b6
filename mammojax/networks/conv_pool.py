"""A 3x3 convolution and 2x2 max pool as one operation, fast on a CPU too.

XLA's CPU convolution is slow, its weight gradient above all, and the full-size activations do not
fit in the cache. So on a CPU this takes a few images at a time, keeps only the pooled result, and
convolves down the columns by Winograd's F(4, 3) (Lavin and Gray 2016, arXiv:1509.09308), which
halves the multiplications.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Planes = list[jax.Array]

_IMAGES_AT_ONCE = 4
# Six input rows and three kernel rows each become six planes; their products give four output rows.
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


class Pooled(NamedTuple):
    """The pooled convolution and, if asked for, the moments that batch norm needs."""

    maximum: jax.Array
    """(batch, height / 2, width / 2, out)"""
    moments: jax.Array | None
    """(batch, 2, out): each image's mean and mean square before pooling."""


def conv_pool(x: jax.Array, kernel: jax.Array, moments: bool = False) -> Pooled:
    """Convolve (batch, height, width, in) with (3, 3, in, out), zero-padded, and pool."""
    batch, height, width, _ = x.shape
    if jax.default_backend() != "cpu" or height % 4 or width % 2:
        return plain_conv_pool(x, kernel, moments)
    kernels = _combine(_KERNEL_TRANSFORM, list(kernel.reshape(3, -1, kernel.shape[-1])))
    chunks = x.reshape(-1, math.gcd(batch, _IMAGES_AT_ONCE), *x.shape[1:])
    pooled = _winograd(moments, chunks, kernels)
    return jax.tree.map(lambda part: part.reshape(batch, *part.shape[2:]), pooled)


def plain_conv_pool(x: jax.Array, kernel: jax.Array, moments: bool = False) -> Pooled:
    layout = ("NHWC", "HWIO", "NHWC")
    y = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
    maximum = jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    means = [power.mean(axis=(1, 2)) for power in (y, jnp.square(y))]
    return Pooled(maximum, jnp.stack(means, axis=1) if moments else None)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _winograd(moments: bool, chunks: jax.Array, kernels: Planes) -> Pooled:
    return _forward(moments, chunks, kernels)[0]


def _forward(moments: bool, chunks: jax.Array, kernels: Planes) -> tuple[Pooled, tuple]:
    """Only the place of each pool's maximum is kept; the backward pass recomputes the rest."""

    def pool(x: jax.Array) -> tuple[Pooled, Planes]:
        batch, height, width, _ = x.shape
        rows = _output_rows(x, _patches(x), kernels)
        maxima, winners = [], []
        for upper, lower in (rows[:2], rows[2:]):
            a, b, c, d = (row[..., side, :] for row in (upper, lower) for side in (0, 1))
            top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
            maxima.append(jnp.maximum(top, bottom))
            place = jnp.where(top >= bottom, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
            winners.append(place.astype(jnp.int8))
        maximum = jnp.stack(_settled(maxima), axis=2).reshape(batch, height // 2, width // 2, -1)
        if not moments:
            return Pooled(maximum, None), winners
        powers = _settled([_total(rows), _total([jnp.square(row) for row in rows])])
        totals = [power.reshape(batch, -1, power.shape[-1]).sum(axis=1) for power in powers]
        return Pooled(maximum, jnp.stack(totals, axis=1) / (height * width)), winners

    pooled, winners = jax.lax.map(pool, chunks)
    return pooled, (chunks, kernels, winners)


def _backward(moments: bool, saved: tuple, gradient: Pooled) -> tuple[jax.Array, Planes]:
    chunks, kernels, all_winners = saved
    _, batch, height, width, _ = chunks.shape

    def add_chunk(totals: Planes, chunk: tuple) -> tuple[Planes, jax.Array]:
        x, winners, (d_maximum, d_moments) = chunk
        patches = _patches(x)
        d_maximum = d_maximum.reshape(batch, height // 4, 2, width // 2, 1, -1)
        places = np.arange(4, dtype=np.int8).reshape(2, 1, 1, 1, 2, 1)
        d_rows = [
            jnp.where(winner[..., None, :] == place, d_maximum[:, :, half], 0)
            for half, winner in enumerate(winners)
            for place in places
        ]
        d_rows = _settled(d_rows)
        if moments:
            d_mean, d_square = d_moments.swapaxes(0, 1)[:, :, None, None, None] / (height * width)
            rows = _output_rows(x, patches, kernels)
            d_rows = _settled(
                [d + d_mean + 2 * d_square * r for d, r in zip(d_rows, rows, strict=True)]
            )
        d_products = _settled(
            [d.reshape(-1, d.shape[-1]) for d in _combine(_OUTPUT_TRANSFORM.T, d_rows)]
        )
        totals = [t + p.T @ d for t, p, d in zip(totals, patches, d_products, strict=True)]
        return totals, _fold(x, [d @ k.T for d, k in zip(d_products, kernels, strict=True)])

    zeros = [jnp.zeros_like(kernel) for kernel in kernels]
    d_kernels, d_chunks = jax.lax.scan(add_chunk, zeros, (chunks, all_winners, gradient))
    return d_chunks, d_kernels


_winograd.defvjp(_forward, _backward)


def _patches(x: jax.Array) -> Planes:
    """Six transformed planes, each pixel beside its two neighbours: (pixels / 4, 3 * in)."""
    _, height, width, channels = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    planes = _combine(_INPUT_TRANSFORM, [padded[:, i : i + height : 4] for i in range(6)])
    shifted = ([plane[:, :, j : j + width] for j in range(3)] for plane in _settled(planes))
    return [jnp.concatenate(three, axis=-1).reshape(-1, 3 * channels) for three in shifted]


def _fold(x: jax.Array, d_patches: Planes) -> jax.Array:
    """The transpose of `_patches`."""
    batch, height, width, channels = x.shape
    planes = []
    for d in d_patches:
        d = d.reshape(batch, height // 4, width, 3, channels)
        planes.append(_shift(d[..., 0, :], 2, -1) + d[..., 1, :] + _shift(d[..., 2, :], 2, 1))
    above, *rows, below = _settled(_combine(_INPUT_TRANSFORM.T, _settled(planes)))
    rows[0] += _shift(below, 1, 1)
    rows[3] += _shift(above, 1, -1)
    return jnp.stack(_settled(rows), axis=2).reshape(x.shape)


def _output_rows(x: jax.Array, patches: Planes, kernels: Planes) -> Planes:
    """Each fourth row of the convolution, in pairs: (batch, height / 4, width / 2, 2, out)."""
    batch, height, width, _ = x.shape
    products = _settled([p @ k for p, k in zip(patches, kernels, strict=True)])
    pairs = [product.reshape(batch, height // 4, width // 2, 2, -1) for product in products]
    return _combine(_OUTPUT_TRANSFORM, pairs)


def _combine(matrix: np.ndarray, planes: Sequence[jax.Array]) -> Planes:
    """A small constant matrix times a list of arrays, skipping its zeros."""
    sums = ([float(c) * p for c, p in zip(row, planes, strict=True) if c] for row in matrix)
    return [_total(terms) for terms in sums]


def _total(planes: Planes) -> jax.Array:
    return sum(planes[1:], planes[0])


def _shift(x: jax.Array, axis: int, by: int) -> jax.Array:
    """Move values along an axis, filling with zeros."""
    edges = [(by, -by, 0) if index == axis else (0, 0, 0) for index in range(x.ndim)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), edges)


def _settled(planes: Planes) -> Planes:
    """Have XLA store these, and not compute them again inside each of their users."""
    return jax.lax.optimization_barrier(planes)
