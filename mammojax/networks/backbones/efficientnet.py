"""EfficientNet-B0 (Tan and Le 2019)."""

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone

# (blocks, kernel size, stride, features) of each stage.
_STAGES = (
    (1, 3, 1, 16),
    (2, 3, 2, 24),
    (2, 5, 2, 40),
    (3, 3, 2, 80),
    (3, 5, 1, 112),
    (4, 5, 2, 192),
    (1, 3, 1, 320),
)
_EXPANSION = 6


class EfficientNetB0(Backbone):
    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = nn.silu(self.norm("bn1", self.conv("conv_stem", x, 32, 3, 2)))
        for stage, (blocks, size, stride, features) in enumerate(_STAGES):
            for index in range(blocks):
                y = self._block(
                    f"blocks.{stage}.{index}", x, features, size, 1 if index else stride, stage > 0
                )
                x = x + y if index else y
        return nn.silu(self.norm("bn2", self.conv("conv_head", x, 1280, 1)))

    @nn.nowrap
    def _block(
        self, name: str, x: jax.Array, features: int, size: int, stride: int, expands: bool
    ) -> jax.Array:
        norms, inputs = (f"{name}.bn{number}" for number in (1, 2, 3)), x.shape[-1]
        if expands:
            x = nn.silu(
                self.norm(next(norms), self.conv(f"{name}.conv_pw", x, _EXPANSION * inputs, 1))
            )
        width = x.shape[-1]
        x = self.conv(f"{name}.conv_dw", x, width, size, stride, depthwise=True)
        x = nn.silu(self.norm(next(norms), x))
        gate = x.mean(axis=(1, 2), keepdims=True)
        gate = nn.silu(self.conv(f"{name}.se.conv_reduce", gate, inputs // 4, 1, bias=True))
        x *= nn.sigmoid(self.conv(f"{name}.se.conv_expand", gate, width, 1, bias=True))
        projection = f"{name}.conv_pwl" if expands else f"{name}.conv_pw"
        return self.norm(next(norms), self.conv(projection, x, features, 1))
