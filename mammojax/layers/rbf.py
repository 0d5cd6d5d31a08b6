"""A layer of radial basis functions with learned centres and widths."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jax.typing import DTypeLike

from mammojax.platforms import by_platform

# Beyond this, a width's inverse square would overflow float32 once it is multiplied.
_LOG_WIDTH_LIMIT = 20.0
# A matrix product loses precision as the square of a centre's distance, in widths, from the
# centres' mean. Up to this square, it keeps the outputs within about 1e-4 in float32.
_PRODUCT_LIMIT = 256.0
# With no more inputs than this, the differences cost an accelerator less than a branch does.
_FEW_INPUTS = 32


def _thin_plate(squared: jax.Array) -> jax.Array:
    return 0.5 * squared * jnp.log(jnp.where(squared > 0, squared, 1.0))


class _Profile(NamedTuple):
    """A function of r squared, so that no square root spoils the derivatives at a centre.

    Its slope is a function of its value, so the backward pass keeps one array and not two.
    """

    value: Callable[[jax.Array], jax.Array]
    slope: Callable[[jax.Array], jax.Array]


_SQUARE = _Profile(lambda squared: squared, jnp.ones_like)
_PROFILES = {
    "gaussian": _Profile(lambda squared: jnp.exp(-0.5 * squared), lambda y: -0.5 * y),
    "multiquadric": _Profile(lambda squared: jnp.sqrt(1 + squared), lambda y: 0.5 / y),
    "inverse_multiquadric": _Profile(
        lambda squared: jax.lax.rsqrt(1 + squared), lambda y: -0.5 * y**3
    ),
}
KERNELS = (*_PROFILES, "thin_plate")


def rbf_forward(
    x: jax.Array,
    centres: jax.Array,
    log_widths: jax.Array,
    *,
    kernel: str = "gaussian",
    normalise: bool = False,
) -> jax.Array:
    """`RBFLayer` as a pure function. All three arrays have one floating dtype.

    Args:
        x: (..., in).
        centres: (features, in).
        log_widths: (features,).

    Returns:
        (..., features).
    """
    features, inputs = centres.shape
    if x.shape[-1:] != (inputs,):
        raise ValueError(f"Expected inputs of shape (..., {inputs}), got {x.shape}.")
    if log_widths.shape != (features,):
        raise ValueError(f"Expected log_widths of shape ({features},), got {log_widths.shape}.")
    if kernel not in KERNELS:
        raise ValueError(f"kernel is {kernel!r}; choose from {', '.join(KERNELS)}.")

    dtype = jnp.float64 if x.dtype == jnp.float64 else jnp.float32
    log_widths = jnp.clip(log_widths.astype(dtype), -_LOG_WIDTH_LIMIT, _LOG_WIDTH_LIMIT)
    arrays = x.reshape(-1, inputs).astype(dtype), centres.astype(dtype), jnp.exp(-2 * log_widths)
    if normalise and kernel == "gaussian":
        # Far away, the Gaussians themselves are all zero.
        y = jax.nn.softmax(-0.5 * _radial(_SQUARE, *arrays))
    else:
        y = _radial(_PROFILES.get(kernel, _SQUARE), *arrays)
        y = _thin_plate(y) if kernel == "thin_plate" else y
        if normalise:
            total = jnp.abs(y).sum(axis=1, keepdims=True)
            y = y / jnp.where(total > 0, total, 1.0)
    return y.astype(x.dtype).reshape(*x.shape[:-1], features)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _radial(profile: _Profile, x: jax.Array, centres: jax.Array, scales: jax.Array) -> jax.Array:
    """The profile of |x - centre|^2 scale: (batch, features)."""
    spread = jnp.square(centres - centres.mean(axis=0, keepdims=True)).sum(axis=1) * scales

    def quick(*arrays: jax.Array) -> jax.Array:
        return profile.value(jnp.maximum(_by_product(*arrays), 0))

    def exact(*arrays: jax.Array) -> jax.Array:
        return profile.value(_by_differences(*arrays))

    def portable(cancels: jax.Array, *arrays: jax.Array) -> jax.Array:
        if centres.shape[1] <= _FEW_INPUTS:
            return exact(*arrays)
        return jax.lax.cond(cancels, exact, quick, *arrays)

    def on_cpu(cancels: jax.Array, *arrays: jax.Array) -> jax.Array:
        # A loop that runs at most once: unlike `cond`, it lets the backward pass share its start.
        return jax.lax.while_loop(
            lambda state: state[0],
            lambda _: (jnp.array(False), profile.value(_input_by_input(*arrays))),
            (cancels, quick(*arrays)),
        )[1]

    cancels = spread.max() > _PRODUCT_LIMIT
    return by_platform(cancels, x, centres, scales, default=portable, cpu=on_cpu)


@_radial.defjvp
def _radial_jvp(
    profile: _Profile, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # Differentiating the loop would store (batch, features, in) values, and the floor at zero
    # would hide the curvature at a centre.
    y = _radial(profile, *primals)
    return y, profile.slope(y) * jax.jvp(_by_product, primals, tangents)[1]


def _by_product(x: jax.Array, centres: jax.Array, scales: jax.Array) -> jax.Array:
    """The expanded square as one matrix product, whose transposes then do every backward sum."""
    origin = jax.lax.stop_gradient(centres.mean(axis=0, keepdims=True))
    x, centres = x - origin, centres - origin
    x_norms, centre_norms = (jnp.square(rows).sum(axis=1, keepdims=True) for rows in (x, centres))
    left = jnp.hstack([x, x_norms, jnp.ones_like(x_norms)])
    right = jnp.hstack([-2 * centres, jnp.ones_like(centre_norms), centre_norms]) * scales[:, None]
    # By default, accelerators round a product's operands to 8 or 11 bits.
    return jnp.matmul(left, right.T, precision=jax.lax.Precision.HIGHEST)


def _by_differences(x: jax.Array, centres: jax.Array, scales: jax.Array) -> jax.Array:
    """Slower, but nothing cancels. On an accelerator, XLA does not store the differences."""
    return jnp.square(x[:, None] - centres[None]).sum(axis=2) * scales[None]


def _input_by_input(x: jax.Array, centres: jax.Array, scales: jax.Array) -> jax.Array:
    """`_by_differences` in the memory of its result, on a CPU."""

    def add_input(total: jax.Array, columns: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        return total + jnp.square(columns[0][:, None] - columns[1][None]), None

    zeros = jnp.zeros((x.shape[0], len(centres)), x.dtype)
    return jax.lax.scan(add_input, zeros, (x.T, centres.T), unroll=4)[0] * scales[None]


def rbf_initializers(
    inputs: int, features: int
) -> dict[str, tuple[nn.initializers.Initializer, tuple[int, ...]]]:
    """Each parameter's initializer and shape. They suit standardised inputs."""
    if inputs < 1 or features < 1:
        raise ValueError(f"Need at least one input and one centre, got {inputs} and {features}.")
    return {
        "centres": (nn.initializers.normal(1.0), (features, inputs)),
        "log_widths": (nn.initializers.constant(math.log(inputs) / 2), (features,)),
    }


class RBFLayer(nn.Module):
    """One output for each learned centre: (..., in) -> (..., features).

        y_j = kernel(r_j),  r_j = |x - centres[j]| / exp(log_widths[j])

    The centres start as standard normal draws and the widths as sqrt(in), which suits standardised
    inputs. Distances are computed in at least float32, whatever the `dtype`.

    >>> layer = RBFLayer(4)
    >>> x = jnp.zeros((2, 7, 3))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 7, 4)

    Attributes:
        features: number of centres.
        kernel: "gaussian" exp(-r^2 / 2), "multiquadric" sqrt(1 + r^2), "inverse_multiquadric"
            1 / sqrt(1 + r^2), or "thin_plate" r^2 log r.
        normalise: whether to divide a sample's outputs by the sum of their magnitudes.
        dtype: dtype of the outputs; by default, inferred from inputs and parameters.
        param_dtype: dtype of the parameters.
    """

    features: int
    kernel: str = "gaussian"
    normalise: bool = False
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if jnp.ndim(x) == 0:
            raise ValueError("Expected inputs of shape (..., in), got a scalar.")
        weights = [
            self.param(name, initializer, shape, self.param_dtype)
            for name, (initializer, shape) in rbf_initializers(x.shape[-1], self.features).items()
        ]
        # Inputs are not rounded to `dtype`: far from the origin, that would erase the distances.
        y = rbf_forward(*promote_dtype(x, *weights), kernel=self.kernel, normalise=self.normalise)
        return y if self.dtype is None else y.astype(self.dtype)
