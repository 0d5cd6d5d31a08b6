"""The windows of a convolution, as rows."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from mammojax.errors import InputError

Padding = str | int | Sequence[tuple[int, int]]


def patches(
    x: jax.Array, kernel_size: Sequence[int], strides: int | Sequence[int], padding: Padding
) -> jax.Array:
    """(..., *spatial, channels) -> (..., *positions, prod(kernel_size) channels), zero-padded.

    The last axis is ordered as a kernel of `flax.linen.Conv` is: by offset, then by channel.
    """
    rank = len(kernel_size)
    steps = [strides] * rank if isinstance(strides, int) else list(strides)
    if jnp.ndim(x) <= rank or len(steps) != rank or min(*kernel_size, *steps) < 1:
        raise InputError(
            f"kernel_size {kernel_size} and strides {strides} must be positive, one for each "
            f"spatial axis of (..., *spatial, channels); the inputs are {jnp.shape(x)}."
        )
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[-rank - 1 : -1], kernel_size, steps, padding)
    elif isinstance(padding, int):
        padding = [(padding, padding)] * rank
    x = jnp.pad(x, [*[(0, 0)] * (x.ndim - rank - 1), *padding, (0, 0)])
    starts = np.maximum(np.array(x.shape[-rank - 1 : -1]) - kernel_size + 1, 0)
    windows = [
        x[(..., *map(slice, offset, offset + starts, steps), slice(None))]
        for offset in itertools.product(*map(range, kernel_size))
    ]
    return jnp.concatenate(windows, axis=-1)
