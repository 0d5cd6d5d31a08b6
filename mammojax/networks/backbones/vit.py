"""Vision transformers: ViT (Dosovitskiy et al. 2021), and DINOv2 (Oquab et al. 2024) with or
without registers (Darcet et al. 2024)."""

import functools
import math
from typing import Any

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mammojax.networks.backbones.base import (
    Backbone,
    Shapes,
    dense,
    gelu,
    normalized,
    numbered,
    product,
    standardize,
)
from mammojax.platforms import by_platform

_PROJECTION = "embeddings.patch_embeddings.projection"
_POSITIONS, _REGISTERS = "embeddings.position_embeddings", "embeddings.register_tokens"


class VisionTransformer(Backbone):
    """Each place of the map holds its patch's token, then the class token. DINOv2-small by default.

    Parameters have the names of DINOv2's tensors in Hugging Face Transformers.

    Attributes:
        hidden: the width within a block's MLP, which is SwiGLU if `gated`.
        grid: patches along a side of the images that it was trained on.
        antialias: whether position embeddings are resized with antialiasing.
        taps: earlier blocks, whose standardised tokens come first in the map.
    """

    epsilon: float = 1e-6
    depth: int = 12
    width: int = 384
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    grid: int = 37
    registers: int = 0
    layer_scale: bool = True
    gated: bool = False
    antialias: bool = False
    taps: tuple[int, ...] = ()

    telltale = _POSITIONS

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        width, _, patch, _ = shapes[f"{_PROJECTION}.weight"]
        expanded, hidden = (shapes[f"encoder.layer.0.mlp.fc{n}.weight"][n - 1] for n in (1, 2))
        return {
            "depth": len(numbered(shapes, "encoder.layer.{}.norm1.weight")),
            "width": width,
            "hidden": hidden,
            "patch": patch,
            "grid": math.isqrt(shapes[_POSITIONS][1] - 1),
            "registers": shapes.get(_REGISTERS, (1, 0))[1],
            "layer_scale": "encoder.layer.0.layer_scale1.lambda1" in shapes,
            "gated": expanded == 2 * hidden,
        }

    @property
    def smallest_image(self) -> int:
        return self.patch

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        patch, width = self.patch, self.width
        x = self.conv(_PROJECTION, x, width, patch, patch, padded=False, bias=True, stem=True)
        (batch, rows, columns, _), dtype = x.shape, x.dtype
        table = self.tensor(_POSITIONS, 1, 1 + self.grid**2, width)
        leading = self.tensor("embeddings.cls_token", 1, 1, width) + table[:, :1]
        if self.registers:
            leading = jnp.hstack([leading, self.tensor(_REGISTERS, 1, self.registers, width)])
        x += self._positions(table[0, 1:], rows, columns)
        x = jnp.hstack([leading.repeat(batch, axis=0), x.reshape(batch, -1, width)])
        tokens = []
        for layer in range(self.depth):
            weights = self._block_weights(f"encoder.layer.{layer}", dtype)
            x = _block(x, weights, self.heads, self.gated, self.epsilon)
            if layer + 1 in self.taps:
                tokens.append(standardize(x[:, -rows * columns :], self.epsilon))
        x = self.layer_norm("layernorm", x)
        tokens += [x[:, -rows * columns :], x[:, :1].repeat(rows * columns, axis=1)]
        return jnp.concatenate(tokens, axis=-1).reshape(batch, rows, columns, -1)

    @nn.nowrap
    def _block_weights(self, name: str, dtype: jnp.dtype) -> dict[str, Any]:
        width, hidden = self.width, self.hidden
        linears = {
            "query": ("attention.attention.query", width, width),
            "key": ("attention.attention.key", width, width),
            "value": ("attention.attention.value", width, width),
            "output": ("attention.output.dense", width, width),
            "fc1": ("mlp.fc1", width, hidden * (1 + self.gated)),
            "fc2": ("mlp.fc2", hidden, width),
        }
        weights: dict[str, Any] = {
            own: self.linear_weights(f"{name}.{part}", inputs, features, dtype)
            for own, (part, inputs, features) in linears.items()
        }
        for number in (1, 2):
            weights[f"norm{number}"] = self.norm_weights(f"{name}.norm{number}", width)
            if self.layer_scale:
                scale = self.tensor(f"{name}.layer_scale{number}.lambda1", width)
                weights[f"scale{number}"] = scale
        return weights

    @nn.nowrap
    def _positions(self, table: jax.Array, rows: int, columns: int) -> jax.Array:
        """Position embeddings, resized to this grid by PyTorch's bicubic interpolation.

        With antialiasing, its kernel is that of JAX; without, that of OpenCV.
        """
        grid = table.reshape(self.grid, self.grid, self.width)

        def resized() -> jax.Array:
            if self.antialias:
                return jax.image.resize(grid, (rows, columns, self.width), "cubic")
            identity = np.eye(self.grid, dtype="f4")
            down, across = (
                cv2.resize(identity, (self.grid, side), interpolation=cv2.INTER_CUBIC)
                for side in (rows, columns)
            )
            return jnp.einsum("ri,cj,ijw->rcw", down, across, grid)

        return self.once(_POSITIONS, resized)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _block(
    x: jax.Array, weights: dict[str, Any], heads: int, gated: bool, epsilon: float
) -> jax.Array:
    """Traced once for all blocks. It multiplies in the kernels' dtype, and adds in float32."""
    y, dtype = normalized(x, weights["norm1"], epsilon), weights["query"][0].dtype
    parts = (
        dense(y, weights[part]).astype(dtype).reshape(*x.shape[:2], heads, x.shape[2] // heads)
        for part in ("query", "key", "value")
    )
    y = by_platform(*parts, default=jax.nn.dot_product_attention, cpu=_head_by_head)
    x += dense(y.reshape(x.shape), weights["output"]) * weights.get("scale1", 1)
    y = dense(normalized(x, weights["norm2"], epsilon), weights["fc1"])
    if gated:
        gate, y = jnp.split(y, 2, axis=-1)
    y = nn.silu(gate) * y if gated else gelu(y)
    return x + dense(y, weights["fc2"]) * weights.get("scale2", 1)


def _head_by_head(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """`jax.nn.dot_product_attention`, with few enough scores at a time to stay in a CPU's cache."""

    def attend(head: tuple[jax.Array, ...]) -> jax.Array:
        scores = product(head[0], head[1]) * query.shape[-1] ** -0.5
        highest = jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True))
        weights = jnp.exp(scores - highest).astype(value.dtype)
        total = weights.sum(axis=-1, keepdims=True, dtype=scores.dtype)
        return (product(weights, head[2]) / total).astype(value.dtype)

    heads = query.transpose(2, 0, 1, 3), key.transpose(2, 0, 3, 1), value.transpose(2, 0, 1, 3)
    return jax.lax.map(attend, heads).transpose(1, 2, 0, 3)
