"""The weights of a KAN layer, apart from any module."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike

from mammojax.errors import InputError
from mammojax.layers.kan.products import count_sums

Array = jax.Array | np.ndarray
Activation = Callable[[jax.Array], jax.Array]
Initializer = nn.initializers.Initializer
Outside = Literal["constant", "linear", "zero"]

TRAINED = ("coef", "scale_spline", "scale_base", "bias", "product_bias")
FIXED = ("knots", "mask")


class Curves(struct.PyTreeNode):
    """The curves on all edges of one KAN layer, as a pytree. A network is a sequence of them.

        y_o = bias[o] + sum_i mask[i, o] phi_io(x_i)
        phi_io(x) = scale_base[i, o] b(x) + scale_spline[i, o] sum_j coef[i, j, o] B_ij(x)

    Attributes:
        coef: (in, grid_size + spline_order, out).
        scale_spline: (in, out).
        scale_base: (in, out).
        bias: (out,), or None.
        knots: (in, grid_size + 2 spline_order + 1), ascending, with `spline_order` of them beyond
            each end of an input's grid. None stands for equal intervals over `grid_range`.
        mask: (in, out), 0 on pruned edges and 1 elsewhere, or None.
        spline_order: polynomial degree; 3 is cubic.
        grid_range: the ends of every input's grid, where `knots` is None.
        outside: how a spline extrapolates. "constant" holds its value at the end, "linear" follows
            its tangent, and "zero" fades over the outer knots, as in pykan.
        activation: the base function b, applied to each number alone.
        products: the number of factors of each multiplication node. The last sum(products) of the
            sums y_o are multiplied in groups of these sizes, which leaves `width` outputs.
        product_bias: (len(products),), added after the multiplication, or None.
    """

    coef: Array
    scale_spline: Array
    scale_base: Array
    bias: Array | None = None
    knots: Array | None = None
    mask: Array | None = None
    spline_order: int = struct.field(pytree_node=False, default=3)
    grid_range: tuple[float, float] = struct.field(pytree_node=False, default=(-1.0, 1.0))
    outside: Outside = struct.field(pytree_node=False, default="constant")
    activation: Activation = struct.field(pytree_node=False, default=jax.nn.silu)
    products: tuple[int, ...] = struct.field(pytree_node=False, default=())
    product_bias: Array | None = None

    @property
    def in_features(self) -> int:
        return self.coef.shape[0]

    @property
    def out_features(self) -> int:
        return self.coef.shape[2]

    @property
    def width(self) -> int:
        """The number of outputs: `out_features`, unless there are multiplication nodes."""
        return self.out_features - sum(self.products) + len(self.products)

    @property
    def grid_size(self) -> int:
        return self.coef.shape[1] - self.spline_order

    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of the named arrays that are not None."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def check(self, x: Array | None = None) -> None:
        """Raise `InputError` unless the shapes fit each other, and `x` of shape (..., in)."""
        if np.ndim(self.coef) != 3:
            raise InputError(f"coef must be (in, splines, out), got {np.shape(self.coef)}.")
        check_grid(self.grid_size, self.spline_order, self.grid_range, self.outside)
        edges = (self.in_features, self.out_features)
        knots = (self.in_features, self.grid_size + 2 * self.spline_order + 1)
        count_sums(self.width, self.products)
        shapes = {"bias": edges[1:], "knots": knots, "product_bias": (len(self.products),)}
        for name, array in self.arrays(TRAINED[1:] + FIXED).items():
            expected = shapes.get(name, edges)
            if array.shape != expected:
                raise InputError(f"Expected {name} of shape {expected}, got {array.shape}.")
        if x is not None and x.shape[-1:] != edges[:1]:
            raise InputError(f"Expected inputs of shape (..., {edges[0]}), got {x.shape}.")


Network = Curves | Sequence[Curves]


def layers_of(network: Network) -> list[Curves]:
    return [network] if isinstance(network, Curves) else list(network)


def check_grid(size: int, order: int, grid_range: tuple[float, float], outside: str) -> None:
    if size < 1 or order < 0:
        raise InputError(f"Need grid_size >= 1 and spline_order >= 0, got {size} and {order}.")
    if not -math.inf < grid_range[0] < grid_range[1] < math.inf:
        raise InputError(f"grid_range must be finite and increasing, got {grid_range}.")
    if outside not in get_args(Outside):
        raise InputError(f"outside is {outside!r}; choose from {', '.join(get_args(Outside))}.")


def uniform_knots(inputs: int, size: int, order: int, ends: tuple[float, float]) -> np.ndarray:
    """The knots that `Curves.knots=None` stands for."""
    steps = np.arange(-order, size + order + 1) / size
    return np.tile(ends[0] * (1 - steps) + ends[1] * steps, (inputs, 1))


def at_least_float32(dtype: DTypeLike) -> DTypeLike:
    """The dtype of knots and of positions among them, which half precision would blur."""
    return jnp.float64 if dtype == jnp.float64 else jnp.float32


def kan_initializers(
    inputs: int,
    outputs: int,
    size: int,
    order: int,
    use_bias: bool,
    products: Sequence[int] = (),
    **chosen: Initializer | None,
) -> dict[str, tuple[Initializer, tuple[int, ...]]]:
    """Each parameter's initializer and shape. Those `chosen` by name replace the defaults."""
    if inputs < 1 or outputs < 1:
        raise InputError(f"Need at least one input and one output, got {inputs} and {outputs}.")
    scale, outputs = inputs**-0.5, count_sums(outputs, products)
    biases = {"bias": outputs, "product_bias": len(products)} if use_bias else {}
    defaults = {
        "coef": (_symmetric_uniform(0.25 / size), (inputs, size + order, outputs)),
        "scale_spline": (nn.initializers.constant(scale), (inputs, outputs)),
        "scale_base": (_symmetric_uniform(scale), (inputs, outputs)),
        **{name: (nn.initializers.zeros, (count,)) for name, count in biases.items() if count},
    }
    return {name: (chosen.get(name) or init, shape) for name, (init, shape) in defaults.items()}


def _symmetric_uniform(bound: float) -> Initializer:
    def init(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return init
