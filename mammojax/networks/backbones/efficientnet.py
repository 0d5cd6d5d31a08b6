"""EfficientNet (Tan and Le 2019)."""

from typing import Any

import flax.linen as nn
import jax

from mammojax.networks.backbones.base import Backbone, Shapes, numbered

# (kernel size, stride) of each stage.
_STAGES = ((3, 1), (3, 2), (5, 2), (3, 2), (5, 1), (5, 2), (3, 1))
_EXPANSION = 6


class EfficientNet(Backbone):
    """B0 by default. Weights that were trained in TensorFlow need `same_padding`."""

    depths: tuple[int, ...] = (1, 2, 2, 3, 3, 4, 1)
    widths: tuple[int, ...] = (16, 24, 40, 80, 112, 192, 320)
    stem: int = 32
    head: int = 1280
    same_padding: bool = False

    telltale = "conv_stem.weight"

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        stages = [f"blocks.{stage}" for stage in range(len(_STAGES))]
        last_norms = [f"{own}.0.bn{3 if n else 2}.weight" for n, own in enumerate(stages)]
        return {
            "depths": tuple(len(numbered(shapes, own + ".{}.conv_dw.weight")) for own in stages),
            "widths": tuple(shapes[key][0] for key in last_norms),
            "stem": shapes["conv_stem.weight"][0],
            "head": shapes["conv_head.weight"][0],
        }

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = self.conv("conv_stem", x, self.stem, 3, 2, same=self.same_padding, stem=True)
        x = nn.silu(self.norm("bn1", x))
        for stage, (size, first_stride) in enumerate(_STAGES):
            for index in range(self.depths[stage]):
                name, stride = f"blocks.{stage}.{index}", 1 if index else first_stride
                y = self._block(name, x, self.widths[stage], size, stride, stage > 0)
                x = x + y if stride == 1 and x.shape == y.shape else y
        return nn.silu(self.norm("bn2", self.conv("conv_head", x, self.head, 1)))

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
        x = self.conv(
            f"{name}.conv_dw", x, width, size, stride, same=self.same_padding, depthwise=True
        )
        x = nn.silu(self.norm(next(norms), x))
        gate = x.mean(axis=(1, 2), keepdims=True)
        gate = nn.silu(self.conv(f"{name}.se.conv_reduce", gate, inputs // 4, 1, bias=True))
        x *= nn.sigmoid(self.conv(f"{name}.se.conv_expand", gate, width, 1, bias=True))
        projection = f"{name}.conv_pwl" if expands else f"{name}.conv_pw"
        return self.norm(next(norms), self.conv(projection, x, features, 1))
