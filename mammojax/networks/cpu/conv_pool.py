"""A 3x3 convolution and 2x2 max pool as one operation, fast on a CPU too.

XLA's CPU convolution is slow, its weight gradient above all, and the full-size activations do not
fit in the cache. So on a CPU this takes a few images at a time, keeps only the pooled result, and
convolves by Winograd's method.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mammojax.networks.convolution import convolve, max_pool, native, windows
from mammojax.networks.cpu import winograd
from mammojax.networks.cpu.winograd import settled
from mammojax.platforms import by_platform, has_fixed_shape

# Enough for XLA to spread a product over its threads, and few enough for the cache.
_PIXELS_AT_ONCE = 16384
# With fewer input channels, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS = 16


class Pooled(NamedTuple):
    """The pooled convolution and, if asked for, the moments that batch norm needs."""

    maximum: jax.Array
    """(batch, height / 2, width / 2, out)"""
    moments: jax.Array | None
    """(batch, 2, out): each image's mean and mean square before pooling."""


def conv_pool(x: jax.Array, kernel: jax.Array, moments: bool = False) -> Pooled:
    """Convolve (batch, height, width, in) with (3, 3, in, out), zero-padded, and pool."""
    batch, height, width, _ = x.shape
    # A loop over the batch cannot be split among devices.
    can_loop = jax.device_count() == 1 and has_fixed_shape(x)
    # For one image, the shorter compilation matters more.
    if not (can_loop and winograd.is_accurate(x)) or batch == 1 or height % 4 or width % 4:
        return plain_conv_pool(x, kernel, moments)
    return by_platform(
        x,
        kernel.astype(x.dtype),
        default=lambda x, kernel: _pooled(native(1, True, x, kernel), moments, 2),
        cpu=functools.partial(_in_chunks, moments),
    )


def _in_chunks(moments: bool, x: jax.Array, kernel: jax.Array) -> Pooled:
    batch, height, width, channels = x.shape
    at_once = math.gcd(batch, 1 << (_PIXELS_AT_ONCE // (2 * height * width)).bit_length())
    prepare = winograd.kernel_planes if channels >= _WINOGRAD_CHANNELS else _corner_kernels
    pooled = _chunked(moments, x.reshape(-1, at_once, *x.shape[1:]), prepare(kernel))
    return jax.tree.map(lambda part: part.reshape(batch, *part.shape[2:]), pooled)


def plain_conv_pool(
    x: jax.Array, kernel: jax.Array, moments: bool = False, padded: bool = True, window: int = 2
) -> Pooled:
    return _pooled(convolve(x, kernel, padded=padded), moments, window)


def _pooled(y: jax.Array, moments: bool, window: int) -> Pooled:
    wide = y.astype(jnp.promote_types(y.dtype, jnp.float32))
    means = [power.mean(axis=(1, 2)) for power in (wide, jnp.square(wide))]
    return Pooled(max_pool(y, window, window), jnp.stack(means, axis=1) if moments else None)


def _corner_kernels(kernel: jax.Array) -> jax.Array:
    """(4, 16 * in, out): the kernel in each corner of the 4 x 4 pixels that one pool sees."""
    edges = [((i, 1 - i), (j, 1 - j), (0, 0), (0, 0)) for i in (0, 1) for j in (0, 1)]
    return jnp.stack([jnp.pad(kernel, edge) for edge in edges]).reshape(4, -1, kernel.shape[-1])


def _corners(x: jax.Array, kernels: jax.Array) -> jax.Array:
    """The convolution at each corner of each pool: (4, s, s, batch, rows, columns, out).

    The image is cut into rows and columns of tiles, each of s x s pools.
    """
    batch, height, width, channels = x.shape
    if channels >= _WINOGRAD_CHANNELS:
        side, corners = 2, winograd.pool_corners(winograd.input_planes(x) @ kernels)
    else:
        seen = windows(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (4, 4), 2, False, 0.0)
        patches = jnp.concatenate(seen, axis=-1).reshape(-1, 16 * channels)
        side, corners = 1, jnp.broadcast_to(patches, (4, *patches.shape)) @ kernels
    tiles = height // (2 * side), width // (2 * side)
    return settled(corners).reshape(4, side, side, batch, *tiles, -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _chunked(moments: bool, chunks: jax.Array, kernels: jax.Array) -> Pooled:
    return _forward(moments, chunks, kernels)[0]


def _forward(moments: bool, chunks: jax.Array, kernels: jax.Array) -> tuple[Pooled, tuple]:
    """Keeps each pool's winning corner and, if moments need them and they were dear, all four."""
    _, batch, height, width, channels = chunks.shape
    keep_corners = moments and channels >= _WINOGRAD_CHANNELS

    def pool(x: jax.Array) -> tuple[Pooled, tuple]:
        a, b, c, d = corners = _corners(x, kernels)
        top, bottom = jnp.maximum(a, b), jnp.maximum(c, d)
        winners = jnp.where(top >= bottom, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
        maximum = jnp.einsum("ijbrco->bricjo", jnp.maximum(top, bottom))
        means = None
        if moments:
            powers = settled([a + b + c + d, a * a + b * b + c * c + d * d])
            totals = [power.sum(axis=(0, 1, 3, 4)) for power in powers]
            means = jnp.stack(totals, axis=1) / (height * width)
        kept = winners.astype(jnp.int8), corners if keep_corners else None
        return Pooled(maximum.reshape(batch, height // 2, width // 2, -1), means), kept

    pooled, kept = jax.lax.map(pool, chunks)
    return pooled, (chunks, kernels, kept)


def _backward(moments: bool, saved: tuple, gradient: Pooled) -> tuple[jax.Array, jax.Array]:
    chunks, kernels, all_kept = saved
    _, batch, height, width, _ = chunks.shape

    def add_chunk(d_kernels: jax.Array, chunk: tuple) -> tuple[jax.Array, jax.Array]:
        x, (winners, kept), (d_maximum, d_moments) = chunk
        corners, pull_back = jax.vjp(_corners, x, kernels)
        side, _, _, rows, columns, _ = winners.shape
        d = jnp.einsum("bricjo->ijbrco", d_maximum.reshape(batch, rows, side, columns, side, -1))
        d = jnp.where(winners == np.arange(4, dtype=np.int8).reshape(4, *[1] * 6), settled(d), 0)
        if moments:
            d_mean, d_square = d_moments.swapaxes(0, 1)[:, :, None, None] / (height * width)
            d += d_mean + 2 * d_square * (corners if kept is None else kept)
        d_x, more = pull_back(d)
        return d_kernels + more, d_x

    zeros = jnp.zeros_like(kernels)
    d_kernels, d_chunks = jax.lax.scan(add_chunk, zeros, (chunks, all_kept, gradient))
    return d_chunks, d_kernels


_chunked.defvjp(_forward, _backward)
