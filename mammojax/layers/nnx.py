"""The layers as Flax NNX modules, on the same functions as their Linen twins."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from flax.linen.dtypes import promote_dtype
from jax.typing import DTypeLike

from mammojax.errors import InputError
from mammojax.layers.kan import curves as weights
from mammojax.layers.kan import stacks
from mammojax.layers.kan.curves import (
    FIXED,
    TRAINED,
    Activation,
    Curves,
    Initializer,
    Network,
    Outside,
    layers_of,
)
from mammojax.layers.kan.forward import kan_forward
from mammojax.layers.kan.grids import adapt_grid, refine_in_module
from mammojax.layers.kan.patches import Padding, patches
from mammojax.layers.rbf import rbf_forward, rbf_initializers

__all__ = ["Grid", "KANConv", "KANLayer", "RBFLayer", "adapt_grids", "refine_grids", "to_nnx"]


class Grid(nnx.Variable):
    """Knots and masks: part of a model's state, but not trained."""


class KANLayer(nnx.Module):
    """`mammojax.layers.KANLayer` in NNX, with the same options: (..., in) -> (..., out).

    >>> KANLayer(3, 4, rngs=nnx.Rngs(0))(jnp.zeros((2, 7, 3))).shape
    (2, 7, 4)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        grid_size: int = 5,
        spline_order: int = 3,
        grid_range: tuple[float, float] = (-1.0, 1.0),
        *,
        outside: Outside = "constant",
        adaptive: bool = False,
        use_bias: bool = False,
        dtype: DTypeLike | None = None,
        param_dtype: DTypeLike = jnp.float32,
        precision: jax.lax.PrecisionLike = None,
        activation: Activation = jax.nn.silu,
        coef_init: Initializer | None = None,
        scale_spline_init: Initializer | None = None,
        scale_base_init: Initializer | None = None,
        bias_init: Initializer | None = None,
        products: Sequence[int] = (),
        rngs: nnx.Rngs,
    ) -> None:
        grid = (grid_size, spline_order)
        weights.check_grid(*grid, grid_range, outside)
        inits = coef_init, scale_spline_init, scale_base_init, bias_init
        chosen = dict(zip(TRAINED, inits, strict=False))
        declared = weights.kan_initializers(
            in_features, out_features, grid_size, spline_order, use_bias, products, **chosen
        )
        arrays: dict[str, Any] = _initial(declared, param_dtype, rngs)
        if adaptive:
            knots = weights.uniform_knots(in_features, *grid, grid_range)
            arrays["knots"] = jnp.asarray(knots, weights.at_least_float32(param_dtype))
        self.dtype, self.precision = dtype, precision
        ends = (grid_range[0], grid_range[1])
        self._hold(
            Curves(
                **arrays,
                spline_order=spline_order,
                grid_range=ends,
                outside=outside,
                activation=activation,
                products=tuple(products),
            )
        )

    def __call__(self, x: jax.Array) -> jax.Array:
        x, curves = self.edge_inputs(x), self.curves()
        # Only the copy of a model that `_regrid` runs has these.
        twins = {n: getattr(self, t)[...] for n, t in stacks.TWINS.items() if hasattr(self, t)}
        if twins:
            x = stacks.report(curves, x, twins, curves.grid_size)
        return kan_forward(curves, x, dtype=self.dtype, precision=self.precision)

    def edge_inputs(self, x: jax.Array) -> jax.Array:
        """What the curves are applied to: (..., in)."""
        return x

    def curves(self) -> Curves:
        """The layer's present curves."""
        return Curves(
            **{name: getattr(self, name)[...] for name in TRAINED + FIXED if hasattr(self, name)},
            spline_order=self.spline_order,
            grid_range=self.grid_range,
            outside=self.outside,
            activation=self.activation,
            products=self.products,
        )

    def adapt_grid(self, x: jax.Array, grid_size: int | None = None, **options: float) -> None:
        """`mammojax.layers.adapt_grid` in place, where `x` is what the layer is called on."""
        if not hasattr(self, "knots"):
            # A checkpoint is restored into a new layer, which must have a place for the knots.
            raise InputError("The layer has no knots to adapt: build it with adaptive=True.")
        self._hold(adapt_grid(self.curves(), self.edge_inputs(x), grid_size, **options))

    def refine_grid(self, grid_size: int, x: jax.Array | None = None) -> None:
        """`mammojax.layers.refine_grid` in place. Build a new optimiser afterwards."""
        rows = None if x is None else self.edge_inputs(x)
        self._hold(refine_in_module(self.curves(), grid_size, rows))

    def _hold(self, curves: Curves) -> None:
        self.spline_order, self.grid_range = curves.spline_order, curves.grid_range
        self.outside = curves.outside
        self.activation, self.products = curves.activation, curves.products
        for kind, names in ((nnx.Param, TRAINED), (Grid, FIXED)):
            for name, array in curves.arrays(names).items():
                setattr(self, name, kind(jnp.asarray(array)))


class KANConv(KANLayer):
    """`mammojax.layers.KANConv` in NNX. `in_features` counts channels; see `KANLayer` for the rest.

    >>> KANConv(1, 4, kernel_size=(3, 3), rngs=nnx.Rngs(0))(jnp.zeros((2, 8, 8, 1))).shape
    (2, 8, 8, 4)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        kernel_size: Sequence[int] = (3, 3),
        strides: int | Sequence[int] = 1,
        padding: Padding = "SAME",
        **options: Any,
    ) -> None:
        super().__init__(in_features * math.prod(kernel_size), out_features, **options)
        self.window = (tuple(kernel_size), strides, padding)

    def edge_inputs(self, x: jax.Array) -> jax.Array:
        return patches(x, *self.window)


class RBFLayer(nnx.Module):
    """`mammojax.layers.RBFLayer` in NNX, with the same options: (..., in) -> (..., out).

    >>> RBFLayer(3, 4, rngs=nnx.Rngs(0))(jnp.zeros((2, 7, 3))).shape
    (2, 7, 4)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        kernel: str = "gaussian",
        normalise: bool = False,
        dtype: DTypeLike | None = None,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        arrays = _initial(rbf_initializers(in_features, out_features), param_dtype, rngs)
        self.centres = nnx.Param(arrays["centres"])
        self.log_widths = nnx.Param(arrays["log_widths"])
        self.kernel, self.normalise, self.dtype = kernel, normalise, dtype

    def __call__(self, x: jax.Array) -> jax.Array:
        arrays = promote_dtype(x, self.centres[...], self.log_widths[...])
        y = rbf_forward(*arrays, kernel=self.kernel, normalise=self.normalise)
        return y if self.dtype is None else y.astype(self.dtype)


def adapt_grids(
    model: nnx.Module,
    *args: Any,
    call: Callable[..., Any] = operator.call,
    grid_size: int | None = None,
    uniformity: float = 0.1,
    margin: float = 0.0,
    **kwargs: Any,
) -> None:
    """`adapt_grid` of each adaptive layer, in place, to its inputs in `call(model, *args)`.

    Layers may be stacked, and run inside `nnx.scan`, `nnx.vmap`, `nnx.remat` and `nnx.jit`.
    """
    adapt = stacks.adapting(uniformity=uniformity, margin=margin)

    def change(curves: Curves, rows: Any, present: int) -> Curves | None:
        return adapt(curves, rows, present if grid_size is None else grid_size)

    if not _regrid(model, lambda copy: call(copy, *args, **kwargs), change):
        raise InputError(stacks.NO_KNOTS)


def refine_grids(
    model: nnx.Module,
    *args: Any,
    grid_size: int,
    call: Callable[..., Any] = operator.call,
    **kwargs: Any,
) -> None:
    """`refine_grid` of each layer that `call(model, *args)` reaches, in place, stacked or not."""

    def change(curves: Curves, rows: Any, _: int) -> Curves | None:
        return stacks.refining(curves, rows, grid_size)

    if not _regrid(model, lambda copy: call(copy, *args, **kwargs), change):
        raise InputError(f"Nothing to refine: no KAN layer has a grid_size below {grid_size}.")


def _regrid(model: nnx.Module, call: Callable[[Any], Any], change: stacks.Change) -> bool:
    """Whether any layer changed. A copy is run, so batch statistics and random state stay."""

    def slots(model: nnx.Module) -> list[tuple[KANLayer, str]]:
        layers = [node for _, node in nnx.iter_graph(model) if isinstance(node, KANLayer)]
        return [(layer, name) for layer in layers for name in stacks.TWINS if hasattr(layer, name)]

    def run(twins: list) -> Any:
        graph, state = nnx.split(model)
        copy = nnx.merge(graph, jax.tree.map(lambda leaf: leaf, state))
        for (layer, name), twin in zip(slots(copy), twins, strict=True):
            setattr(layer, stacks.TWINS[name], type(getattr(layer, name))(jnp.asarray(twin)))
        return call(copy)

    own = slots(model)
    changed = stacks.regridded([getattr(*slot)[...] for slot in own], run, change)
    for number, array in changed.items():
        setattr(*own[number], getattr(*own[number]).replace(array))
    return bool(changed)


def to_nnx(network: Network) -> nnx.Module:
    """A `KANLayer` for one layer's curves, or a `Sequential` for several."""
    layers = []
    for curves in layers_of(network):
        layers.append(KANLayer(1, 1, rngs=nnx.Rngs(0)))
        layers[-1]._hold(curves)
    return layers[0] if isinstance(network, Curves) else nnx.Sequential(*layers)


def _initial(declared: dict, dtype: DTypeLike, rngs: nnx.Rngs) -> dict[str, jax.Array]:
    return {name: init(rngs.params(), shape, dtype) for name, (init, shape) in declared.items()}
