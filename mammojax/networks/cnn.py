"""A plain convolutional network for grey images."""

import functools
import itertools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.cpu.conv_pool import Pooled, conv_pool, plain_conv_pool
from mammojax.networks.image_network import ImageNetwork

_MOMENTUM = 0.9
_EPSILON = 1e-5


class ConvBlock(nn.Module):
    """3x3 convolution, optional batch norm, ReLU and 2x2 max pool, halving height and width.

    Pooling comes first, so that the rest runs on a quarter of the pixels. The result is the same:
    all that follows the convolution is monotonic, and a falling channel is negated to pool it.

    Attributes:
        channels: input channels of the kernel. A one-channel input stands for that many copies.
        padded: whether the convolution keeps the image's size.
        pool: whether to pool at all.
    """

    channels: int
    features: int
    batch_norm: bool = False
    padded: bool = True
    pool: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        shape = (3, 3, self.channels, self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if x.shape[-1] == 1:
            kernel = kernel.sum(axis=2, keepdims=True)
        pooled: Callable[..., Pooled] = conv_pool
        if not (self.padded and self.pool):
            pooled = functools.partial(plain_conv_pool, padded=self.padded, window=1 + self.pool)
        if not self.batch_norm:
            return nn.relu(pooled(x, kernel).maximum + bias).astype(x.dtype)

        scale = self.param("scale", nn.initializers.ones, (self.features,))
        offset = self.param("offset", nn.initializers.zeros, (self.features,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, self.features)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, self.features)
        sign = jnp.where(scale < 0, -1.0, 1.0)
        maximum, moments = pooled(x, kernel * sign, moments=train)
        mean, variance = running_mean.value, running_variance.value
        if moments is not None:
            first, second = moments.mean(axis=0, where=mask[:, None, None])
            mean, variance = sign * first + bias, jnp.maximum(second - first**2, 0)
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (variance - running_variance.value)
        gain = scale * jax.lax.rsqrt(variance + _EPSILON)
        return nn.relu(maximum * (sign * gain) + ((bias - mean) * gain + offset)).astype(x.dtype)


class CNN(ImageNetwork):
    """Convolution blocks, a hidden dense layer unless `dense` is None, dropout and the outputs.

    The first kernel has three input channels, as in the papers, which feed grey images as RGB.
    With the defaults, at 128 x 128, this is the CNN of Al Muttaki et al. 2025.
    """

    outputs: int | None = 1
    filters: tuple[int, ...] = (32, 64, 128)
    dense: int | None = 256
    dropout: float = 0.5
    batch_norm: bool = False
    pad_first: bool = True
    pool: bool = True
    dtype: str = "float32"

    @nn.compact
    def maps(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        x = x[..., None].astype(self.dtype)
        for index, widths in enumerate(itertools.pairwise((3, *self.filters))):
            padded = self.pad_first or index > 0
            x = ConvBlock(*widths, self.batch_norm, padded, self.pool)(x, mask, train)
        return x

    @nn.compact
    def embed(self, maps: jax.Array) -> jax.Array:
        x = maps.reshape(maps.shape[0], -1)
        if self.dense is None:
            return x.astype(jnp.float32)
        # Flax's default, a truncated normal, is slow to draw for millions of weights.
        start = nn.initializers.lecun_uniform()
        dense = nn.Dense(self.dense, dtype=self.dtype, kernel_init=start, name="Dense_0")
        return nn.relu(dense(x)).astype(jnp.float32)

    @nn.compact
    def classify(self, features: jax.Array, train: bool) -> jax.Array:
        features = nn.Dropout(self.dropout, deterministic=not train)(features)
        return nn.Dense(self.outputs or 0, name="Dense_1")(features)
