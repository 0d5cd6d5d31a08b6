"""What all backbones share."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.convolution import convolve

Pair = tuple[int, int]


class Backbone(nn.Module):
    """Images in [0, 1], (batch, height, width, 1 or 3) -> the last feature map.

    Parameters have the names of timm's tensors, so loading them is a look-up. Batch norm
    always uses the pretrained statistics, also in fine-tuning, where batches are small.
    """

    mean: ClassVar = (0.485, 0.456, 0.406)
    deviation: ClassVar = (0.229, 0.224, 0.225)
    epsilon: ClassVar = 1e-5
    smallest_image: ClassVar = 32

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        return self.features((images - jnp.array(self.mean)) / jnp.array(self.deviation))

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    @nn.nowrap
    def conv(
        self,
        name: str,
        x: jax.Array,
        features: int,
        size: int | Pair,
        stride: int = 1,
        *,
        padded: bool = True,
        bias: bool = False,
        depthwise: bool = False,
    ) -> jax.Array:
        window = (size, size) if isinstance(size, int) else size
        shape = (*window, 1 if depthwise else x.shape[-1], features)
        y = convolve(
            x, self.param(f"{name}.weight", nn.initializers.he_uniform(), shape), stride, padded
        )
        return y + self.param(f"{name}.bias", nn.initializers.zeros, (features,)) if bias else y

    @nn.nowrap
    def norm(self, name: str, x: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        mean = self.variable("batch_stats", f"{name}.running_mean", jnp.zeros, shape).value
        variance = self.variable("batch_stats", f"{name}.running_var", jnp.ones, shape).value
        gain = self.param(f"{name}.weight", nn.initializers.ones, shape) / jnp.sqrt(
            variance + self.epsilon
        )
        return x * gain + (self.param(f"{name}.bias", nn.initializers.zeros, shape) - mean * gain)
