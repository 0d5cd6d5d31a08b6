"""ConvNeXt (Liu et al. 2022) and ConvNeXt V2 (Woo et al. 2023)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.backbones.base import Backbone, Shapes, gelu, numbered, standardize

_HEAD_NORM = "head.norm.weight", "head.norm.bias"


class ConvNeXt(Backbone):
    """Tiny by default. V2 has `response_norm` (GRN) in place of the layer scale."""

    epsilon: float = 1e-6
    depths: tuple[int, ...] = (3, 3, 9, 3)
    widths: tuple[int, ...] = (96, 192, 384, 768)
    patch: int = 4
    response_norm: bool = False
    head_epsilon: float = 1e-6

    telltale = "stages.0.blocks.0.conv_dw.weight"

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        key = "stages.{}.blocks.{}.conv_dw.weight"
        stages = numbered(shapes, key.format("{}", 0))
        return {
            "depths": tuple(len(numbered(shapes, key.format(stage, "{}"))) for stage in stages),
            "widths": tuple(shapes[key.format(stage, 0)][0] for stage in stages),
            "patch": shapes["stem.0.weight"][-1],
            "response_norm": "stages.0.blocks.0.mlp.grn.weight" in shapes,
        }

    @property
    def smallest_image(self) -> int:
        return self.patch << len(self.depths) - 1

    def pool(self, maps: jax.Array) -> jax.Array:
        """The network's last layer norm follows the average."""
        gain, bias = (self.variables["params"][key] for key in _HEAD_NORM)
        return standardize(super().pool(maps), self.head_epsilon) * gain + bias

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        dtype, patch = x.dtype, self.patch
        x = self.conv("stem.0", x, self.widths[0], patch, patch, padded=False, bias=True, stem=True)
        x = self.layer_norm("stem.1", x)
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True)):
            if stage:
                x = self.layer_norm(f"stages.{stage}.downsample.0", x).astype(dtype)
                x = self.conv(
                    f"stages.{stage}.downsample.1", x, width, 2, 2, padded=False, bias=True
                )
            for index in range(depth):
                x += self._branch(f"stages.{stage}.blocks.{index}", x.astype(dtype))
        for key in _HEAD_NORM:
            self.tensor(key, x.shape[-1])
        return x

    @nn.nowrap
    def _branch(self, name: str, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        y = self.conv(f"{name}.conv_dw", x, width, 7, bias=True, depthwise=True)
        y = self.layer_norm(f"{name}.norm", y).astype(x.dtype)
        y = gelu(self.linear(f"{name}.mlp.fc1", y, 4 * width))
        if not self.response_norm:
            return self.linear(f"{name}.mlp.fc2", y, width) * self.tensor(f"{name}.gamma", width)
        gain, bias = (self.tensor(f"{name}.mlp.grn.{own}", 4 * width) for own in ("weight", "bias"))
        # The tiny term keeps the gradient finite for a channel that is all zero.
        norms = jnp.sqrt(jnp.square(y).sum(axis=(1, 2), keepdims=True, dtype="float32") + 1e-24)
        y += gain * y * norms / (norms.mean(axis=-1, keepdims=True) + 1e-6) + bias
        return self.linear(f"{name}.mlp.fc2", y.astype(x.dtype), width).astype("float32")
