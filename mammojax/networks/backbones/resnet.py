"""ResNet (He et al. 2016), with the stride on a bottleneck's 3x3 convolution."""

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone
from mammojax.networks.convolution import max_pool


class ResNet(Backbone):
    depths: tuple[int, ...]
    bottleneck: bool

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = max_pool(nn.relu(self.norm("bn1", self.conv("conv1", x, 64, 7, 2))), 3, 2, padded=True)
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage and not index else 1
                x = self._block(f"layer{stage + 1}.{index}", x, 64 << stage, stride)
        return x

    @nn.nowrap
    def _block(self, name: str, x: jax.Array, width: int, stride: int) -> jax.Array:
        # (features, size, stride) of each convolution.
        plan = [(width, 3, stride), (width, 3, 1)]
        if self.bottleneck:
            plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for number, layer in enumerate(plan, start=1):
            y = self.conv(f"{name}.conv{number}", nn.relu(y) if number > 1 else y, *layer)
            y = self.norm(f"{name}.bn{number}", y)
        if x.shape != y.shape:
            x = self.conv(f"{name}.downsample.0", x, y.shape[-1], 1, stride)
            x = self.norm(f"{name}.downsample.1", x)
        return nn.relu(x + y)
