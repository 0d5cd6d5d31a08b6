"""ResNet (He et al. 2016), with the stride on a bottleneck's 3x3 convolution."""

from typing import Any

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone, Shapes, numbered
from mammojax.networks.convolution import max_pool


class ResNet(Backbone):
    """For each stage: its blocks, its outputs, and the width within its bottlenecks, if any."""

    depths: tuple[int, ...] = (2, 2, 2, 2)
    widths: tuple[int, ...] = (64, 128, 256, 512)
    bottlenecks: tuple[int, ...] = ()
    stem: int = 64

    telltale = "layer1.0.conv1.weight"

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        stages = [f"layer{n}" for n in numbered(shapes, "layer{}.0.conv1.weight", 1)]
        second, third = (
            tuple(shapes[key][0] for own in stages if (key := f"{own}.0.conv{n}.weight") in shapes)
            for n in (2, 3)
        )
        return {
            "depths": tuple(len(numbered(shapes, own + ".{}.conv1.weight")) for own in stages),
            "widths": third or second,
            "bottlenecks": third and second,
            "stem": shapes["conv1.weight"][0],
        }

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = self.conv("conv1", x, self.stem, 7, 2, stem=True)
        x = max_pool(nn.relu(self.norm("bn1", x)), 3, 2, padded=True)
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage and not index else 1
                x = self._block(f"layer{stage + 1}.{index}", x, stage, stride)
        return x

    @nn.nowrap
    def _block(self, name: str, x: jax.Array, stage: int, stride: int) -> jax.Array:
        width = self.widths[stage]
        # (features, size, stride) of each convolution.
        plan = [(width, 3, stride), (width, 3, 1)]
        if self.bottlenecks:
            inner = self.bottlenecks[stage]
            plan = [(inner, 1, 1), (inner, 3, stride), (width, 1, 1)]
        y = x
        for number, layer in enumerate(plan, start=1):
            y = self.conv(f"{name}.conv{number}", nn.relu(y) if number > 1 else y, *layer)
            y = self.norm(f"{name}.bn{number}", y)
        if stride > 1 or x.shape[-1] != width:
            x = self.conv(f"{name}.downsample.0", x, width, 1, stride)
            x = self.norm(f"{name}.downsample.1", x)
        return nn.relu(x + y)
