"""What all backbones share."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from mammojax.networks.convolution import convolve

DERIVED = "derived"
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5, 0.5, 0.5)

Pair = tuple[int, int]
# A kernel or a gain, and a bias.
Affine = tuple[jax.Array, jax.Array]
# By tensor name. The first axis counts a layer's outputs, as in PyTorch.
Shapes = Mapping[str, tuple[int, ...]]


class Backbone(nn.Module):
    """Images in [0, 1], (batch, height, width, 1 or 3) -> the last feature map, in their dtype.

    Parameters have the names of timm's tensors, so loading them is a look-up. Batch norm
    always uses the pretrained statistics, also in fine-tuning, where batches are small.
    Saved models store the fields by name.

    Applied with `mutable=DERIVED`, it keeps there what follows from the weights alone, and takes
    that from there if it is given.

    Attributes:
        mean, deviation: normalise the input's three channels.
        epsilon: of the normalisation layers.
    """

    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    epsilon: float = 1e-5

    # A tensor that tells this family from the others.
    telltale: ClassVar[str]

    @classmethod
    def sizes(cls, shapes: Shapes) -> dict[str, Any]:
        """The fields that follow from a file's tensors: depths and widths."""
        return {}

    @property
    def smallest_image(self) -> int:
        return 32

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        return self.features(images)

    def pool(self, maps: jax.Array) -> jax.Array:
        """One vector for each image."""
        return maps.mean(axis=(1, 2))

    @nn.nowrap
    def features(self, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    @nn.nowrap
    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Something that follows from the weights alone."""
        keeps = self.is_mutable_collection(DERIVED) and not self.is_initializing()
        return self.variable(DERIVED, f"{name}.derived", compute).value if keeps else compute()

    @nn.nowrap
    def conv(
        self,
        name: str,
        x: jax.Array,
        features: int,
        size: int | Pair,
        stride: int = 1,
        *,
        padded: bool = True,
        same: bool = False,
        bias: bool = False,
        depthwise: bool = False,
        stem: bool = False,
    ) -> jax.Array:
        """`same` pads as TensorFlow does. The `stem` takes the image, and normalises it."""
        window = (size, size) if isinstance(size, int) else size
        channels = 3 if stem else 1 if depthwise else x.shape[-1]
        kernel = self.param(
            f"{name}.weight", nn.initializers.he_uniform(), (*window, channels, features)
        )
        once = functools.partial(self.once, name)

        def slide(x: jax.Array, kernel: jax.Array, *once: Any) -> jax.Array:
            if same:
                edges = jax.lax.padtype_to_pads(x.shape[1:3], window, (stride, stride), "SAME")
                x = jnp.pad(x, [(0, 0), *edges, (0, 0)])
            return convolve(x, kernel, stride, padded and not same, *once)

        if stem:
            # The normalisation is folded in, so that a grey image need not become three.
            kernel = kernel / jnp.array(self.deviation)[:, None]
            mean = jnp.broadcast_to(jnp.array(self.mean, x.dtype), (1, *x.shape[1:3], 3))
            y = slide(x, kernel.sum(2, keepdims=True) if x.shape[-1] == 1 else kernel)
            y -= once(lambda: slide(mean, kernel))
        else:
            y = slide(x, kernel, once)
        if bias:
            y += self.param(f"{name}.bias", nn.initializers.zeros, (features,))
        return y.astype(x.dtype)

    @nn.nowrap
    def norm(self, name: str, x: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        mean = self.variable("batch_stats", f"{name}.running_mean", jnp.zeros, shape).value
        variance = self.variable("batch_stats", f"{name}.running_var", jnp.ones, shape).value
        gain = self.param(f"{name}.weight", nn.initializers.ones, shape) / jnp.sqrt(
            variance + self.epsilon
        )
        offset = self.param(f"{name}.bias", nn.initializers.zeros, shape) - mean * gain
        return (x * gain + offset).astype(x.dtype)

    @nn.nowrap
    def layer_norm(self, name: str, x: jax.Array) -> jax.Array:
        """Over the last axis, in float32."""
        return normalized(x, self.norm_weights(name, x.shape[-1]), self.epsilon)

    @nn.nowrap
    def norm_weights(self, name: str, features: int) -> Affine:
        return self.tensor(f"{name}.weight", features), self.tensor(f"{name}.bias", features)

    @nn.nowrap
    def linear(self, name: str, x: jax.Array, features: int) -> jax.Array:
        return dense(x, self.linear_weights(name, x.shape[-1], features, x.dtype)).astype(x.dtype)

    @nn.nowrap
    def linear_weights(self, name: str, inputs: int, features: int, dtype: Any) -> Affine:
        kernel = self.tensor(f"{name}.weight", features, inputs)
        bias = self.tensor(f"{name}.bias", features)
        return self.once(name, lambda: kernel.T.astype(dtype)), bias

    @nn.nowrap
    def tensor(self, name: str, *shape: int) -> jax.Array:
        # `param` traces its initialiser for the shape, which for a transformer takes longer than
        # tracing the network.
        given: jax.Array | None = self.get_variable("params", name)
        if given is not None and given.shape == shape:
            return given
        return self.param(name, nn.initializers.normal(0.02), shape)


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """With a float32 result, for which a CPU multiplies bfloat16 twice as fast."""
    return jnp.matmul(left, right, preferred_element_type=jnp.promote_types(left.dtype, "float32"))


def dense(x: jax.Array, weights: Affine) -> jax.Array:
    """Multiplies in the kernel's dtype, and gives float32."""
    kernel, bias = weights
    y = product(x.reshape(-1, x.shape[-1]).astype(kernel.dtype), kernel) + bias
    return y.reshape(*x.shape[:-1], -1)


def normalized(x: jax.Array, weights: Affine, epsilon: float) -> jax.Array:
    return standardize(x, epsilon) * weights[0] + weights[1]


def standardize(x: jax.Array, epsilon: float) -> jax.Array:
    # Centred first: the mean square less the squared mean can come out negative.
    centred = x.astype("float32") - x.mean(axis=-1, keepdims=True, dtype="float32")
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(axis=-1, keepdims=True) + epsilon)


def gelu(x: jax.Array) -> jax.Array:
    """The exact one, by `erf`, which is faster on a CPU than the `erfc` of JAX's own."""
    return x * (0.5 + 0.5 * jax.lax.erf(x / 2**0.5))


def numbered(shapes: Shapes, pattern: str, first: int = 0) -> range:
    """The consecutive numbers for which `pattern` names a tensor."""
    return range(first, next(n for n in itertools.count(first) if pattern.format(n) not in shapes))
