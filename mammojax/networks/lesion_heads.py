"""An ensemble of small heads that score each patch of an image, computed side by side."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.platforms import by_platform

# A patch is unlikely to be a lesion, and the untrained heads say so.
_LESION_PRIOR = -3.0
_EXCLUDED = -1e4
# A view's side, in the units of the features.
_PLACE_SPAN = 4.0


class Scores(NamedTuple):
    classes: jax.Array
    """(images, heads, classes): logits."""
    lesions: jax.Array
    """(images, heads, rows * detail, columns * detail): logits."""
    drafts: tuple[jax.Array, ...] = ()
    """Earlier maps of (images, heads, rows, columns), which only training reads."""


def log_mean_exp(scores: jax.Array, tissue: jax.Array) -> jax.Array:
    """A soft maximum of (..., patches, channels), which does not grow with the breast's size."""
    total = jax.nn.logsumexp(jnp.where(tissue, scores, _EXCLUDED), axis=-2)
    return total - jnp.log(tissue.sum(axis=-2))


class LesionHeads(nn.Module):
    """(images, rows, columns, features + 1) -> `Scores`. The last feature marks the tissue.

    The heads share no parameter.

    Attributes:
        dilations: one residual 3 x 3 convolution for each. Between two, a head drafts its map, and
            tells each patch how it differs from the likeliest lesion, and how far from it it lies.
        detail: lesion scores along a patch's side.
        attends: whether the patches' class scores are averaged where the lesion scores are high.
            If not, they are pooled by a soft maximum, as in multiple-instance learning.
        scale: the inputs' unit.
    """

    heads: int
    classes: int
    width: int = 32
    dilations: tuple[int, ...] = ()
    detail: int = 1
    attends: bool = False
    scale: float = 1.0

    @nn.compact
    def __call__(self, codes: jax.Array, mask: jax.Array, train: bool) -> Scores:
        images, rows, columns, _ = codes.shape
        tissue = codes[..., -1].reshape(images, -1, 1) > 0
        tissue |= ~tissue.any(axis=1, keepdims=True)  # The padding of a batch.
        x = self._entered(codes)
        x = jnp.moveaxis(nn.gelu(x).reshape(images, rows, columns, self.heads, -1), 3, 0)
        drafts = []
        for index, dilation in enumerate(self.dilations):
            if index:
                draft = self._dense(f"draft{index}", x, 1, 0.3) + _LESION_PRIOR
                compared = _compared(
                    x, jnp.where(tissue.reshape(draft.shape[1:]), draft, _EXCLUDED)
                )
                x += nn.gelu(self._dense(f"compare{index}", compared, self.width, 0.5))
                drafts.append(draft[..., 0].swapaxes(0, 1))
            x += nn.gelu(self._dense(f"conv{index}", _neighbours(x, dilation), self.width, 0.5))
        x = x.reshape(self.heads, images, rows * columns, -1)
        fine = self._dense("lesions", x, self.detail**2, 0.3) + _LESION_PRIOR
        lesions, votes = (
            fine.mean(axis=-1, keepdims=True),
            self._dense("votes", x, self.classes, 0.3),
        )
        if self.attends:
            attention = jnp.where(tissue, nn.log_sigmoid(lesions), _EXCLUDED)
            logits = jnp.sum(nn.softmax(attention, axis=-2) * votes, axis=-2)
        else:
            logits = log_mean_exp(votes, tissue)
        logits += self._dense(
            "peak", log_mean_exp(lesions, tissue) - _LESION_PRIOR, self.classes, 0
        )
        fine = fine.reshape(self.heads, images, rows, columns, self.detail, -1).swapaxes(3, 4)
        fine = fine.reshape(self.heads, images, rows * self.detail, -1)
        return Scores(logits.swapaxes(0, 1), fine.swapaxes(0, 1), tuple(drafts))

    def _entered(self, codes: jax.Array) -> jax.Array:
        """All heads' first affine map."""
        shape = codes.shape[-1] - 1, self.heads * self.width
        kernel = self.param("entry_kernel", _normal(0.5), shape) / self.scale
        bias = self.param("entry_bias", nn.initializers.zeros, shape[1:])
        return by_platform(codes, kernel, default=_projected, cpu=_row_by_row) + bias

    def _dense(self, name: str, x: jax.Array, features: int, gain: float) -> jax.Array:
        """Each head's own affine map of (heads, ..., inputs)."""
        kernel = self.param(f"{name}_kernel", _normal(gain), (self.heads, x.shape[-1], features))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (self.heads, 1, features))
        y = x.reshape(self.heads, -1, x.shape[-1]) @ kernel + bias
        return y.reshape(*x.shape[:-1], features)


def _projected(codes: jax.Array, kernel: jax.Array) -> jax.Array:
    flat = codes[..., :-1].astype(jnp.float32).reshape(-1, len(kernel))
    return (flat @ kernel).reshape(*codes.shape[:-1], -1)


def _row_by_row(codes: jax.Array, kernel: jax.Array) -> jax.Array:
    """`_projected`, with so few floats at a time that they stay in a CPU's cache."""
    # By index, since transposing the bytes would take half as long as the products do.
    of_row = jax.checkpoint(lambda row: _projected(codes[:, row], kernel))
    return jax.lax.map(of_row, jnp.arange(codes.shape[1])).swapaxes(0, 1)


def _normal(gain: float) -> nn.initializers.Initializer:
    return lambda key, shape, dtype=jnp.float32: (
        gain * shape[-2] ** -0.5 * jax.random.normal(key, shape, dtype)
    )


def _compared(x: jax.Array, draft: jax.Array) -> jax.Array:
    """Each place's features, their mean where `draft` is high, and its distances from that mean."""
    weights = nn.softmax(draft, axis=(2, 3))
    sides = (_PLACE_SPAN * jnp.arange(side) / side for side in x.shape[2:4])
    places = jnp.stack(jnp.meshgrid(*sides, indexing="ij"), axis=-1)
    lesion, centre = ((weights * own).sum(axis=(2, 3), keepdims=True) for own in (x, places))
    parts = x, jnp.broadcast_to(lesion, x.shape), abs(x - lesion), abs(places - centre)
    return jnp.concatenate(parts, axis=-1)


def _neighbours(x: jax.Array, dilation: int) -> jax.Array:
    """Each place's 3 x 3 neighbourhood. In a loop on a CPU, a product with it beats `lax.conv`."""
    rows, columns = x.shape[2:4]
    padded = jnp.pad(x, [(0, 0), (0, 0), (dilation, dilation), (dilation, dilation), (0, 0)])
    starts = (0, dilation, 2 * dilation)
    return jnp.concatenate(
        [padded[:, :, i : i + rows, j : j + columns] for i in starts for j in starts], axis=-1
    )
