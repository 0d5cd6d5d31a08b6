"""A stack of KAN layers."""

import flax.linen as nn
import jax

from mammojax.layers import KANLayer


class KAN(nn.Module):
    """(batch, in) -> (batch, widths[-1]), with a bias on the outputs."""

    widths: tuple[int, ...]
    grid_size: int = 5
    spline_order: int = 3
    grid_range: tuple[float, float] = (-3.0, 3.0)

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        for width in self.widths:
            x = KANLayer(width, self.grid_size, self.spline_order, self.grid_range)(x)
        return x + self.param("bias", nn.initializers.zeros, (1, self.widths[-1]))
