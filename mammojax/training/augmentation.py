"""Random changes to training images, made on the device."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates


@dataclass(frozen=True)
class Augmentation:
    """(key, (batch, height, width) images in [0, 1]) -> changed images of the same shape.

    Attributes:
        rotation: largest angle either way, in degrees.
        flip: whether half the images are mirrored left to right.
        zoom: largest change of scale either way, as a fraction.
        intensity: largest change of brightness either way, as a fraction.
    """

    rotation: float = 0.0
    flip: bool = False
    zoom: float = 0.0
    intensity: float = 0.0

    def __call__(self, key: jax.Array, images: jax.Array) -> jax.Array:
        return jax.vmap(self._change)(jax.random.uniform(key, (len(images), 4), minval=-1), images)

    def _change(self, draws: jax.Array, image: jax.Array) -> jax.Array:
        turn, side, scale, gain = draws
        if self.flip:
            image = jnp.where(side < 0, image[:, ::-1], image)
        if self.rotation or self.zoom:
            middle_y, middle_x = ((size - 1) / 2 for size in image.shape)
            rows, columns = jnp.indices(image.shape, image.dtype, sparse=True)
            y, x = rows - middle_y, columns - middle_x
            angle, step = jnp.radians(turn * self.rotation), 1 / (1 + scale * self.zoom)
            cos, sin = step * jnp.cos(angle), step * jnp.sin(angle)
            source = [middle_y + cos * y - sin * x, middle_x + sin * y + cos * x]
            image = map_coordinates(image, source, order=1)
        return jnp.clip(image * (1 + gain * self.intensity), 0, 1)
