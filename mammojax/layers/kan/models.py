"""Between Linen models and the `Curves` of the KAN layers in them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import meta, unfreeze
from flax.traverse_util import flatten_dict, unflatten_dict

from mammojax.errors import InputError
from mammojax.layers.kan import stacks
from mammojax.layers.kan.curves import FIXED, TRAINED, Curves, Network, layers_of
from mammojax.layers.kan.forward import kan_forward
from mammojax.layers.kan.linen import GRID, KANLayer

Variables = dict[str, Any]


class Traced(NamedTuple):
    """A KAN layer, as `trace_layers` met it. `inputs` is (samples, in), over all its calls."""

    curves: Curves
    inputs: jax.Array


def trace_layers(
    model: nn.Module, variables: Variables, *args: Any, **kwargs: Any
) -> tuple[Any, list[Traced]]:
    """The result of `model.apply`, and its KAN layers in the order of their first calls.

    It works under `jax.jit` and `jax.grad`, so a loss can add penalties on any layer outside
    `nn.scan`, `nn.vmap`, `nn.remat` and `nn.jit`.
    """
    layers: dict[tuple[str, ...], Traced] = {}

    def record(layer: KANLayer, curves: Curves, x: jax.Array) -> jax.Array:
        rows = x.reshape(-1, curves.in_features)
        if layer.path in layers:
            rows = jnp.concatenate([layers[layer.path].inputs, rows])
        layers[layer.path] = Traced(curves, rows)
        return x

    with _watching(record):
        return model.apply(variables, *args, **kwargs), list(layers.values())


def adapt_grids(
    model: nn.Module,
    variables: Variables,
    *args: Any,
    uniformity: float = 0.1,
    margin: float = 0.0,
    **kwargs: Any,
) -> Variables:
    """New variables, after `adapt_grid` of each adaptive layer to its inputs in `model.apply`.

    `model` may have other grid sizes than `variables`; the result has the model's. Layers may lie
    inside `nn.scan`, `nn.vmap`, `nn.remat` and `nn.jit`.
    """
    change = stacks.adapting(uniformity=uniformity, margin=margin)
    if adapted := _regridded(model, variables, args, kwargs, change):
        return adapted
    raise InputError(stacks.NO_KNOTS)


def refine_grids(model: nn.Module, variables: Variables, *args: Any, **kwargs: Any) -> Variables:
    """Variables for `model` from those of the same model with smaller grids, by `refine_grid`.

    The other arguments are those of `model.apply`.
    """
    if refined := _regridded(model, variables, args, kwargs, stacks.refining):
        return refined
    raise InputError("Nothing to refine: pass a model with a larger grid_size.")


def to_linen(network: Network) -> tuple[nn.Module, Variables]:
    """A `KANLayer` for one layer's curves or a `Sequential` for several, and its variables."""
    modules = [
        KANLayer(
            curves.width,
            curves.grid_size,
            curves.spline_order,
            curves.grid_range,
            curves.outside,
            adaptive=curves.knots is not None,
            use_bias=curves.bias is not None,
            activation=curves.activation,
            products=curves.products,
        )
        for curves in layers_of(network)
    ]
    if isinstance(network, Curves):
        return modules[0], _variables_of({(): _with_both_biases(network)})
    layers = {(f"layers_{i}",): _with_both_biases(curves) for i, curves in enumerate(network)}
    return nn.Sequential(tuple(modules)), _variables_of(layers)


def _with_both_biases(curves: Curves) -> Curves:
    """With `use_bias`, a module's multiplication nodes have a bias too."""
    if not curves.products or curves.bias is None or curves.product_bias is not None:
        return curves
    return curves.replace(product_bias=jnp.zeros(len(curves.products), curves.bias.dtype))


def _watching(record: Callable[[KANLayer, Curves, jax.Array], jax.Array]) -> AbstractContextManager:
    """Have each KAN layer that is called `record` itself, its curves and their inputs.

    It goes on with the inputs that `record` returns.
    """

    def intercept(call: Callable, args: tuple, kwargs: dict[str, Any], context: Any) -> Any:
        layer = context.module
        if not isinstance(layer, KANLayer) or context.method_name != "__call__":
            return call(*args, **kwargs)
        # The stored curves are used as they are, whatever the layer's own grid size.
        curves, x = layer.curves(), layer.edge_inputs(*args, **kwargs)
        curves.check(x)
        x = record(layer, curves, x)
        return kan_forward(curves, x, dtype=layer.dtype, precision=layer.precision)

    return nn.intercept_methods(intercept)


def _regridded(
    model: nn.Module, variables: Variables, args: tuple, kwargs: dict, change: stacks.Change
) -> Variables | None:
    """The variables after `change` of each KAN layer, or None if it changed none."""
    flat = flatten_dict(unfreeze(variables), keep_empty_nodes=True)
    homes = {"coef": "params", "knots": GRID}
    keys = [key for key in flat if homes.get(key[-1]) == key[0]]

    def record(layer: KANLayer, curves: Curves, x: jax.Array) -> jax.Array:
        names = curves.arrays(list(homes))
        places: dict[str, Any] = {n: layer.get_variable(homes[n], stacks.TWINS[n]) for n in names}
        return stacks.report(curves, x, places, layer.grid_size)

    def run(twins: list) -> Any:
        twin_keys = [(*key[:-1], stacks.TWINS[key[-1]]) for key in keys]
        with_twins = unflatten_dict(flat | dict(zip(twin_keys, twins, strict=True)))
        with _watching(record):
            return model.apply(with_twins, *args, **kwargs)

    changed = stacks.regridded([nn.unbox(flat[key]) for key in keys], run, change)
    new = {keys[n]: meta.replace_boxed(flat[keys[n]], array) for n, array in changed.items()}
    return unflatten_dict(flat | new) if new else None


def _variables_of(layers: dict[Any, Curves]) -> Variables:
    flat: dict[tuple[str, ...], Any] = {}
    for path, curves in layers.items():
        for collection, names in (("params", TRAINED), (GRID, FIXED)):
            flat |= {(collection, *path, name): a for name, a in curves.arrays(names).items()}
    return unflatten_dict(flat)
