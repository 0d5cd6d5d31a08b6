"""DenseNet (Huang et al. 2017)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.backbones.base import Backbone, Shapes, numbered
from mammojax.networks.convolution import max_pool, mean_pool

_LAYER = "features.denseblock{}.denselayer{}"


class DenseNet(Backbone):
    depths: tuple[int, ...] = (6, 12, 24, 16)
    growth: int = 32
    bottleneck: int = 128
    stem: int = 64

    telltale = "features.denseblock1.denselayer1.conv1.weight"

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        key = f"{_LAYER}.conv2.weight"
        blocks = numbered(shapes, key.format("{}", 1), 1)
        growth, bottleneck, *_ = shapes[key.format(1, 1)]
        return {
            "depths": tuple(len(numbered(shapes, key.format(block, "{}"), 1)) for block in blocks),
            "growth": growth,
            "bottleneck": bottleneck,
            "stem": shapes["features.conv0.weight"][0],
        }

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = self.conv("features.conv0", x, self.stem, 7, 2, stem=True)
        x = max_pool(nn.relu(self.norm("features.norm0", x)), 3, 2, padded=True)
        for block, depth in enumerate(self.depths, start=1):
            for layer in range(1, depth + 1):
                name, y = _LAYER.format(block, layer), x
                for number, shape in ((1, (self.bottleneck, 1)), (2, (self.growth, 3))):
                    y = nn.relu(self.norm(f"{name}.norm{number}", y))
                    y = self.conv(f"{name}.conv{number}", y, *shape)
                x = jnp.concatenate([x, y], axis=-1)
            if block < len(self.depths):
                name = f"features.transition{block}"
                # Averaging commutes with the 1x1 convolution, and quarters its work if done first.
                x = mean_pool(nn.relu(self.norm(f"{name}.norm", x)), 2, 2)
                x = self.conv(f"{name}.conv", x, x.shape[-1] // 2, 1)
        return nn.relu(self.norm("features.norm5", x))
