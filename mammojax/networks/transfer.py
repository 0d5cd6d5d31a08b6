"""A pretrained backbone under a new head."""

import flax.linen as nn
import jax

from mammojax.networks.backbones import Backbone


class Transfer(nn.Module):
    """Grey (batch, height, width) in [0, 1] -> (batch, outputs), or pooled features for None."""

    backbone: Backbone
    outputs: int | None = None
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        x = self.backbone(x[..., None]).mean(axis=(1, 2))
        if self.outputs is None:
            return x
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        # From zero, so that a random head's first gradients do not wreck the backbone.
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(x)


def under_backbone(weights: dict) -> dict:
    """A backbone's own variables, placed where `Transfer` keeps them."""
    return {kind: {"backbone": tensors} for kind, tensors in weights.items()}
