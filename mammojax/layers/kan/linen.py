"""Kolmogorov-Arnold layers in Linen (Liu et al. 2024, arXiv:2404.19756)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from mammojax.errors import InputError
from mammojax.layers.kan.curves import (
    FIXED,
    TRAINED,
    Activation,
    Curves,
    Initializer,
    Outside,
    at_least_float32,
    check_grid,
    kan_initializers,
    uniform_knots,
)
from mammojax.layers.kan.forward import kan_forward
from mammojax.layers.kan.patches import Padding, patches

GRID = "grid"


class KANLayer(nn.Module):
    """A learned curve on each edge from an input to an output: (..., in) -> (..., features).

        y_o = sum_i scale_base[i, o] silu(x_i) + scale_spline[i, o] sum_j coef[i, j, o] B_j(x_i)

    >>> layer = KANLayer(4)
    >>> x = jnp.zeros((2, 7, 3))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 7, 4)

    Attributes:
        features: number of outputs.
        grid_size: number of intervals in each input's grid.
        spline_order: polynomial degree; 3 is cubic.
        grid_range: the ends of the grid, whose intervals are equal until it is adapted.
        outside: how a spline extrapolates. "constant" holds its value at the end, "linear" follows
            its tangent, and "zero" fades over `spline_order` more intervals, as in pykan.
        adaptive: whether each input has knots of its own, for `adapt_grids` to move. They are
            variables of the "grid" collection.
        use_bias: whether to add a bias to the outputs.
        dtype: dtype of the computation; by default, inferred from inputs and parameters.
        param_dtype: dtype of the parameters.
        precision: precision of the matrix products, as in `flax.linen.Dense`.
        activation: the base function in place of silu, applied to each number alone.
        coef_init, scale_spline_init, scale_base_init, bias_init: Flax initializers of those
            parameters. By default the splines start small, and the scales at 1 / sqrt(in).
        products: makes the last len(products) outputs multiplication nodes, as in KAN 2.0. Each is
            the product of that many sums y_o: `(2, 3)` gives one of two factors and one of three.
    """

    features: int
    grid_size: int = 5
    spline_order: int = 3
    grid_range: tuple[float, float] = (-1.0, 1.0)
    outside: Outside = "constant"
    adaptive: bool = False
    use_bias: bool = False
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    precision: jax.lax.PrecisionLike = None
    _: KW_ONLY
    activation: Activation = jax.nn.silu
    coef_init: Initializer | None = None
    scale_spline_init: Initializer | None = None
    scale_base_init: Initializer | None = None
    bias_init: Initializer | None = None
    products: Sequence[int] = ()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.edge_inputs(x)
        inputs, grid = x.shape[-1], (self.grid_size, self.spline_order)
        check_grid(*grid, self.grid_range, self.outside)
        chosen = {name: getattr(self, f"{name}_init", None) for name in TRAINED}
        declared = kan_initializers(
            inputs,
            self.features,
            self.grid_size,
            self.spline_order,
            self.use_bias,
            self.products,
            **chosen,
        )
        weights = {name: self.param(name, *how, self.param_dtype) for name, how in declared.items()}
        if self.adaptive and self.is_initializing():
            if not self.is_mutable_collection(GRID):
                raise InputError(
                    f'An adaptive layer keeps its knots in the "{GRID}" collection. In nn.scan or '
                    f'nn.vmap, give variable_axes={{"params": 0, "{GRID}": 0}}.'
                )
            knots = uniform_knots(inputs, *grid, self.grid_range)
            self.variable(GRID, "knots", jnp.asarray, knots, at_least_float32(self.param_dtype))
        curves = self.curves().replace(**weights)
        return kan_forward(curves, x, dtype=self.dtype, precision=self.precision)

    @nn.nowrap
    def edge_inputs(self, x: jax.Array) -> jax.Array:
        """What the curves are applied to: (..., in)."""
        if jnp.ndim(x) == 0:
            raise InputError("Expected inputs of shape (..., in), got a scalar.")
        return x

    @nn.nowrap
    def curves(self) -> Curves:
        """The curves of a layer that is bound to its variables."""
        if self.has_variable(GRID, "knots") != self.adaptive:
            raise InputError(
                f'The layer is adaptive, but its knots are missing: pass the "{GRID}" collection '
                'beside "params".'
                if self.adaptive
                else "The variables hold knots, so the layer must be built with adaptive=True."
            )
        return Curves(
            **{name: nn.unbox(self.get_variable("params", name)) for name in TRAINED},
            **{name: self.get_variable(GRID, name) for name in FIXED},
            spline_order=self.spline_order,
            grid_range=(self.grid_range[0], self.grid_range[1]),
            outside=self.outside,
            activation=self.activation,
            products=tuple(self.products),
        )


class KANConv(KANLayer):
    """A `KANLayer` on every window: (..., *spatial, channels) -> (..., *positions, features).

    Each channel at each offset in the window has its own curve to each output (Bodner et al. 2024,
    arXiv:2406.13155). Padding supplies inputs of zero. The other attributes are `KANLayer`'s.

    >>> layer = KANConv(4, kernel_size=(3, 3), strides=2)
    >>> x = jnp.zeros((2, 8, 8, 1))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 4, 4, 4)

    Attributes:
        kernel_size: the window's length on each spatial axis.
        strides: the step between windows, for all axes or for each.
        padding: "SAME", "VALID", a number for all sides, or (before, after) for each axis.
    """

    _: KW_ONLY
    kernel_size: Sequence[int] = (3, 3)
    strides: int | Sequence[int] = 1
    padding: Padding = "SAME"

    @nn.nowrap
    def edge_inputs(self, x: jax.Array) -> jax.Array:
        return patches(x, self.kernel_size, self.strides, self.padding)
