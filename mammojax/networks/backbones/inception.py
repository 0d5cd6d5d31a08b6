"""Inception v3 (Szegedy et al. 2016), without its auxiliary head."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.backbones.base import HALVES, Backbone, Pair
from mammojax.networks.convolution import max_pool, mean_pool

_ROW, _COLUMN = (1, 7), (7, 1)


class InceptionV3(Backbone):
    mean: tuple[float, ...] = HALVES
    deviation: tuple[float, ...] = HALVES
    epsilon: float = 1e-3

    telltale = "Conv2d_1a_3x3.conv.weight"

    @property
    def smallest_image(self) -> int:
        return 75

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        x = self.conv("Conv2d_1a_3x3.conv", x, 32, 3, 2, padded=False, stem=True)
        x = nn.relu(self.norm("Conv2d_1a_3x3.bn", x))
        x = self._unit("Conv2d_2a_3x3", x, 32, 3, padded=False)
        x = max_pool(self._unit("Conv2d_2b_3x3", x, 64, 3), 3, 2)
        x = self._unit("Conv2d_3b_1x1", x, 80, 1)
        x = max_pool(self._unit("Conv2d_4a_3x3", x, 192, 3, padded=False), 3, 2)
        for name, pooled in (("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)):
            x = _join(
                self._unit(f"{name}.branch1x1", x, 64, 1),
                self._chain(f"{name}.branch5x5", x, (48, 1), (64, 5)),
                self._chain(f"{name}.branch3x3dbl", x, (64, 1), (96, 3), (96, 3)),
                self._pooled(name, x, pooled),
            )
        x = _join(
            self._unit("Mixed_6a.branch3x3", x, 384, 3, 2),
            self._chain("Mixed_6a.branch3x3dbl", x, (64, 1), (96, 3), (96, 3, 2)),
            max_pool(x, 3, 2),
        )
        for name, n in (("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192)):
            double = (n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)
            x = _join(
                self._unit(f"{name}.branch1x1", x, 192, 1),
                self._chain(f"{name}.branch7x7", x, (n, 1), (n, _ROW), (192, _COLUMN)),
                self._chain(f"{name}.branch7x7dbl", x, *double),
                self._pooled(name, x, 192),
            )
        x = _join(
            self._chain("Mixed_7a.branch3x3", x, (192, 1), (320, 3, 2)),
            self._chain(
                "Mixed_7a.branch7x7x3", x, (192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2)
            ),
            max_pool(x, 3, 2),
        )
        for name in ("Mixed_7b", "Mixed_7c"):
            single = self._chain(f"{name}.branch3x3", x, (384, 1))
            twice = self._chain(f"{name}.branch3x3dbl", x, (448, 1), (384, 3))
            x = _join(
                self._unit(f"{name}.branch1x1", x, 320, 1),
                self._unit(f"{name}.branch3x3_2a", single, 384, (1, 3)),
                self._unit(f"{name}.branch3x3_2b", single, 384, (3, 1)),
                self._unit(f"{name}.branch3x3dbl_3a", twice, 384, (1, 3)),
                self._unit(f"{name}.branch3x3dbl_3b", twice, 384, (3, 1)),
                self._pooled(name, x, 192),
            )
        return x

    @nn.nowrap
    def _unit(
        self,
        name: str,
        x: jax.Array,
        features: int,
        size: int | Pair,
        stride: int = 1,
        padded: bool = True,
    ) -> jax.Array:
        """Convolution, norm and ReLU. A strided one is never padded."""
        x = self.conv(f"{name}.conv", x, features, size, stride, padded=padded and stride == 1)
        return nn.relu(self.norm(f"{name}.bn", x))

    @nn.nowrap
    def _chain(self, name: str, x: jax.Array, *units: tuple) -> jax.Array:
        for number, unit in enumerate(units, start=1):
            x = self._unit(f"{name}_{number}", x, *unit)
        return x

    @nn.nowrap
    def _pooled(self, name: str, x: jax.Array, features: int) -> jax.Array:
        # Averaging commutes with the 1x1 convolution, which leaves it far fewer channels.
        x = mean_pool(self.conv(f"{name}.branch_pool.conv", x, features, 1), 3, 1, padded=True)
        return nn.relu(self.norm(f"{name}.branch_pool.bn", x))


def _join(*branches: jax.Array) -> jax.Array:
    return jnp.concatenate(branches, axis=-1)
