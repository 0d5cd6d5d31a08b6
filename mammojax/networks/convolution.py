"""Convolution and pooling of (batch, height, width, channels), padded as PyTorch pads.

On a CPU, XLA's own convolution is slow for some shapes and very slow to differentiate, so those
cases become matrix products and sums of shifted images.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mammojax.networks.cpu import winograd
from mammojax.platforms import by_platform, expects_cpu, has_fixed_shape

# Winograd's method pays with this many channels, once the pixels outnumber them to share the cost
# of transforming the kernel.
_WINOGRAD_CHANNELS = 32


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    stride: int = 1,
    padded: bool = True,
    once: Callable[[Callable[[], Any]], Any] = operator.call,
) -> jax.Array:
    """`kernel` is (height, width, in, out); with `in` of 1, each channel has its own filter.

    It is computed in the dtype of `x`. For a kernel that never changes, `once(compute)` gives
    `compute()`, kept from an earlier call.
    """
    height, width, inputs, _ = kernel.shape
    kernel = kernel.astype(x.dtype)
    on_cpu: Callable[..., jax.Array] = _native_forward
    if inputs != x.shape[-1]:
        on_cpu = _depthwise
    elif (height, width) == (1, 1):
        on_cpu = _by_patches
    elif (height, width, stride) == (3, 3, 1) and _winograd_pays(x):
        # Outside the branch, which may keep nothing; and no accelerator should store them.
        planes = once(lambda: winograd.kernel_planes(kernel)) if expects_cpu() else None
        on_cpu = functools.partial(_by_winograd, planes)
    return by_platform(
        x,
        kernel,
        default=functools.partial(native, stride, padded),
        cpu=functools.partial(on_cpu, stride, padded),
    )


def _winograd_pays(x: jax.Array) -> bool:
    channels = x.shape[-1]
    is_possible = has_fixed_shape(x) and winograd.is_accurate(x)
    return is_possible and _WINOGRAD_CHANNELS <= channels <= x.size // channels


def _by_winograd(
    planes: jax.Array | None, stride: int, padded: bool, x: jax.Array, kernel: jax.Array
) -> jax.Array:
    y = winograd.convolve(x, winograd.kernel_planes(kernel) if planes is None else planes)
    return y if padded else y[:, 1:-1, 1:-1]


def _depthwise(stride: int, padded: bool, x: jax.Array, kernel: jax.Array) -> jax.Array:
    height, width, _, outputs = kernel.shape
    views = windows(x, (height, width), stride, padded, 0.0)
    return winograd.total([v * k for v, k in zip(views, kernel.reshape(-1, outputs), strict=True)])


def native(stride: int, padded: bool, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """XLA's own convolution."""
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(side // 2 * padded,) * 2 for side in kernel.shape[:2]],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def _by_patches(stride: int, padded: bool, x: jax.Array, kernel: jax.Array) -> jax.Array:
    height, width, _, outputs = kernel.shape
    patches = jnp.concatenate(windows(x, (height, width), stride, padded, 0.0), axis=-1)
    y = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, outputs)
    return y.reshape(*patches.shape[:-1], outputs)


_native_forward = jax.custom_jvp(native, nondiff_argnums=(0, 1))


@_native_forward.defjvp
def _derivative_by_patches(
    stride: int, padded: bool, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(functools.partial(_by_patches, stride, padded), primals, tangents)


def max_pool(x: jax.Array, size: int, stride: int, padded: bool = False) -> jax.Array:
    return functools.reduce(jnp.maximum, windows(x, (size, size), stride, padded, -jnp.inf))


def mean_pool(x: jax.Array, size: int, stride: int, padded: bool = False) -> jax.Array:
    """Padding counts as zeros."""
    return winograd.total(windows(x, (size, size), stride, padded, 0.0)) / size**2


def windows(
    x: jax.Array, window: tuple[int, int], stride: int, padded: bool, fill: float
) -> list[jax.Array]:
    """For each place in a window, the pixels that it holds as the window slides."""
    if padded and window != (1, 1):
        edges = [(0, 0), *((side // 2,) * 2 for side in window), (0, 0)]
        x = jnp.pad(x, edges, constant_values=fill)
    rows, columns = (side - size + 1 for side, size in zip(x.shape[1:3], window, strict=True))
    return [
        x[:, i : i + rows : stride, j : j + columns : stride]
        for i in range(window[0])
        for j in range(window[1])
    ]
