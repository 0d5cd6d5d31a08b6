"""DenseNet (Huang et al. 2017)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.backbones.base import Backbone
from mammojax.networks.convolution import max_pool, mean_pool

_GROWTH = 32


class DenseNet(Backbone):
    depths: tuple[int, ...]

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = self.conv("features.conv0", x, 2 * _GROWTH, 7, 2)
        x = max_pool(nn.relu(self.norm("features.norm0", x)), 3, 2, padded=True)
        for block, depth in enumerate(self.depths, start=1):
            for layer in range(1, depth + 1):
                name = f"features.denseblock{block}.denselayer{layer}"
                y = self.conv(
                    f"{name}.conv1", nn.relu(self.norm(f"{name}.norm1", x)), 4 * _GROWTH, 1
                )
                y = self.conv(f"{name}.conv2", nn.relu(self.norm(f"{name}.norm2", y)), _GROWTH, 3)
                x = jnp.concatenate([x, y], axis=-1)
            if block < len(self.depths):
                name = f"features.transition{block}"
                # Averaging commutes with the 1x1 convolution, and quarters its work if done first.
                x = mean_pool(nn.relu(self.norm(f"{name}.norm", x)), 2, 2)
                x = self.conv(f"{name}.conv", x, x.shape[-1] // 2, 1)
        return nn.relu(self.norm("features.norm5", x))
