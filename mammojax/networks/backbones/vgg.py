"""The convolutional part of VGG (Simonyan and Zisserman 2015)."""

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone
from mammojax.networks.convolution import max_pool


class VGG(Backbone):
    depths: tuple[int, ...]

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        # The files number every layer, activations and pools too.
        index = 0
        for depth, width in zip(self.depths, (64, 128, 256, 512, 512), strict=True):
            for _ in range(depth):
                x = nn.relu(self.conv(f"features.{index}", x, width, 3, bias=True))
                index += 2
            x = max_pool(x, 2, 2)
            index += 1
        return x
