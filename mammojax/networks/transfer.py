"""A pretrained backbone under a new head."""

import flax.linen as nn
import jax

from mammojax.networks.backbones import Backbone
from mammojax.networks.image_network import ImageNetwork


class Transfer(ImageNetwork):
    """The backbone's maps are averaged over the image or, if not `pooled`, flattened."""

    backbone: Backbone
    outputs: int | None = None
    dropout: float = 0.0
    pooled: bool = True
    dtype: str = "float32"

    def maps(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        return self.backbone(x[..., None].astype(self.dtype))

    def embed(self, maps: jax.Array) -> jax.Array:
        maps = maps.astype("float32")
        return self.backbone.pool(maps) if self.pooled else maps.reshape(maps.shape[0], -1)

    @nn.compact
    def classify(self, features: jax.Array, train: bool) -> jax.Array:
        features = nn.Dropout(self.dropout, deterministic=not train)(features)
        # From zero, so that a random head's first gradients do not wreck the backbone.
        return nn.Dense(self.outputs or 0, kernel_init=nn.initializers.zeros)(features)


def under_backbone(weights: dict) -> dict:
    """A backbone's own variables, placed where `Transfer` keeps them."""
    return {kind: {"backbone": tensors} for kind, tensors in weights.items()}
