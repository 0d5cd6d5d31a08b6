"""A plain convolutional network for grey images."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.conv_pool import conv_pool

_MOMENTUM = 0.9
_EPSILON = 1e-5


class ConvBlock(nn.Module):
    """3x3 convolution, optional batch norm, ReLU and 2x2 max pool, halving height and width.

    Pooling comes first, so that the rest runs on a quarter of the pixels. The result is the same:
    all that follows the convolution is monotonic, and a falling channel is negated to pool it.

    Attributes:
        channels: input channels of the kernel. A one-channel input stands for that many copies.
    """

    channels: int
    features: int
    batch_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        shape = (3, 3, self.channels, self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if x.shape[-1] == 1:
            kernel = kernel.sum(axis=2, keepdims=True)
        if not self.batch_norm:
            return nn.relu(conv_pool(x, kernel).maximum + bias)

        scale = self.param("scale", nn.initializers.ones, (self.features,))
        offset = self.param("offset", nn.initializers.zeros, (self.features,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, self.features)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, self.features)
        sign = jnp.where(scale < 0, -1.0, 1.0)
        maximum, moments = conv_pool(x, kernel * sign, moments=train)
        mean, variance = running_mean.value, running_variance.value
        if moments is not None:
            first, second = moments.mean(axis=0, where=mask[:, None, None])
            mean, variance = sign * first + bias, jnp.maximum(second - first**2, 0)
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (variance - running_variance.value)
        gain = scale * jax.lax.rsqrt(variance + _EPSILON)
        return nn.relu(maximum * (sign * gain) + ((bias - mean) * gain + offset))


class CNN(nn.Module):
    """(batch, height, width) in [0, 1] -> (batch, outputs), or the dense features for None.

    The first kernel has three input channels, as in the papers, which feed grey images as RGB.
    With the defaults, at 128 x 128, this is the CNN of Al Muttaki et al. 2025.
    """

    outputs: int | None = 1
    filters: tuple[int, ...] = (32, 64, 128)
    dense: int = 256
    dropout: float = 0.5
    batch_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        x = x[..., None]
        for channels, features in zip((3, *self.filters), self.filters, strict=False):
            x = ConvBlock(channels, features, self.batch_norm)(x, mask, train)
        # Flax's default, a truncated normal, is slow to draw for millions of weights.
        dense = nn.Dense(self.dense, kernel_init=nn.initializers.lecun_uniform())
        x = nn.relu(dense(x.reshape(len(x), -1)))
        if self.outputs is None:
            return x
        return nn.Dense(self.outputs)(nn.Dropout(self.dropout, deterministic=not train)(x))
