"""Between Linen models and the `Curves` of the KAN layers in them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import unfreeze
from flax.traverse_util import flatten_dict, unflatten_dict

from mammojax.errors import InputError
from mammojax.layers.kan.curves import FIXED, TRAINED, Curves, Network, layers_of
from mammojax.layers.kan.forward import kan_forward
from mammojax.layers.kan.grids import adapt_grid, refine_in_module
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

    It works under `jax.jit` and `jax.grad`, so a loss can add penalties on any layer.
    """
    result, layers = _trace(model, variables, args, kwargs)
    return result, [traced for _, traced in layers.values()]


def adapt_grids(
    model: nn.Module,
    variables: Variables,
    *args: Any,
    uniformity: float = 0.1,
    margin: float = 0.0,
    **kwargs: Any,
) -> Variables:
    """New variables, after `adapt_grid` of each adaptive layer to its inputs in `model.apply`.

    `model` may have other grid sizes than `variables`; the result has the model's.
    """
    layers = _trace(model, variables, args, kwargs)[1]
    adapted = {
        path: adapt_grid(*traced, layer.grid_size, uniformity=uniformity, margin=margin)
        for path, (layer, traced) in layers.items()
        if layer.adaptive
    }
    if not adapted:
        raise InputError("The model has no knots to adapt: build its layers with adaptive=True.")
    return _with_curves(variables, adapted)


def refine_grids(model: nn.Module, variables: Variables, *args: Any, **kwargs: Any) -> Variables:
    """Variables for `model` from those of the same model with smaller grids, by `refine_grid`.

    The other arguments are those of `model.apply`.
    """
    refined = {
        path: refine_in_module(traced.curves, layer.grid_size, traced.inputs)
        for path, (layer, traced) in _trace(model, variables, args, kwargs)[1].items()
        if layer.grid_size != traced.curves.grid_size
    }
    if not refined:
        raise InputError("Nothing to refine: pass a model with a larger grid_size.")
    return _with_curves(variables, refined)


def to_linen(network: Network) -> tuple[nn.Module, Variables]:
    """A `KANLayer` for one layer's curves or a `Sequential` for several, and its variables."""
    modules = [
        KANLayer(
            curves.out_features,
            curves.grid_size,
            curves.spline_order,
            curves.grid_range,
            curves.outside,
            adaptive=curves.knots is not None,
            use_bias=curves.bias is not None,
            activation=curves.activation,
        )
        for curves in layers_of(network)
    ]
    if isinstance(network, Curves):
        return modules[0], _with_curves({}, {(): network})
    layers = {(f"layers_{index}",): curves for index, curves in enumerate(network)}
    return nn.Sequential(tuple(modules)), _with_curves({}, layers)


def _trace(
    model: nn.Module, variables: Variables, args: tuple, kwargs: dict[str, Any]
) -> tuple[Any, dict[tuple[str, ...], tuple[KANLayer, Traced]]]:
    layers: dict[tuple[str, ...], tuple[KANLayer, Traced]] = {}

    def record(call: Callable, args: tuple, kwargs: dict[str, Any], context: Any) -> Any:
        layer = context.module
        if not isinstance(layer, KANLayer) or context.method_name != "__call__":
            return call(*args, **kwargs)
        # The stored curves are used as they are, whatever the layer's own grid size.
        curves, x = layer.curves(), layer.edge_inputs(*args, **kwargs)
        y = kan_forward(curves, x, dtype=layer.dtype, precision=layer.precision)
        rows = x.reshape(-1, curves.in_features)
        if layer.path in layers:
            rows = jnp.concatenate([layers[layer.path][1].inputs, rows])
        layers[layer.path] = (layer, Traced(curves, rows))
        return y

    with nn.intercept_methods(record):
        return model.apply(variables, *args, **kwargs), layers


def _with_curves(variables: Variables, layers: dict[Any, Curves]) -> Variables:
    flat = flatten_dict(unfreeze(variables), keep_empty_nodes=bool(variables))
    for path, curves in layers.items():
        for collection, names in (("params", TRAINED), (GRID, FIXED)):
            flat |= {(collection, *path, name): a for name, a in curves.arrays(names).items()}
    return unflatten_dict(flat)
