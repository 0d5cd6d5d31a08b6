"""The convolutional part of VGG (Simonyan and Zisserman 2015)."""

from typing import Any

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone, Shapes
from mammojax.networks.convolution import max_pool


class VGG(Backbone):
    """For each stage: its convolutions, and their width.

    The files number every layer, activations and pools too.
    """

    depths: tuple[int, ...] = (2, 2, 3, 3, 3)
    widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    batch_norm: bool = False

    telltale = "features.0.weight"

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        batch_norm = "features.1.running_mean" in shapes
        depths, widths, index = [], [], 0
        while first := shapes.get(f"features.{index}.weight"):
            depths.append(0)
            widths.append(first[0])
            while f"features.{index}.weight" in shapes:
                depths[-1] += 1
                index += 2 + batch_norm
            index += 1
        if len(depths) != len(cls.depths):  # As in AlexNet, whose tensors are named alike.
            raise ValueError("VGG has five stages")
        return {"depths": tuple(depths), "widths": tuple(widths), "batch_norm": batch_norm}

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        index = 0
        for depth, width in zip(self.depths, self.widths, strict=True):
            for _ in range(depth):
                x = self.conv(f"features.{index}", x, width, 3, bias=True, stem=not index)
                x = nn.relu(self.norm(f"features.{index + 1}", x) if self.batch_norm else x)
                index += 2 + self.batch_norm
            x = max_pool(x, 2, 2)
            index += 1
        return x
