"""A layer's curves in NumPy and SciPy, for work done once: refitting, pruning, plots, formulas.

Such work wants float64 and changing shapes, and would spend all its time compiling under JAX.
"""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan.curves import (
    FIXED,
    TRAINED,
    Array,
    Curves,
    Network,
    layers_of,
    uniform_knots,
)
from mammojax.layers.kan.products import multiplied
from mammojax.platforms import float64_on_host


def on_host(curves: Curves) -> Curves:
    """The same curves as float64 arrays, with their knots, mask and bias spelled out."""
    curves.check()
    grid = (curves.grid_size, curves.spline_order, curves.grid_range)
    arrays = {
        "bias": np.zeros(curves.out_features),
        "knots": uniform_knots(curves.in_features, *grid),
        "mask": np.ones(curves.scale_base.shape),
    } | curves.arrays(TRAINED + FIXED)
    return curves.replace(**{name: np.asarray(array, float) for name, array in arrays.items()})


def like(curves: Curves, **arrays: np.ndarray) -> Curves:
    """`curves` with new arrays of the same kind, NumPy or JAX, and dtype. Knots are never half."""
    dtype = curves.coef.dtype
    wide = np.float64 if dtype == np.float64 else np.float32
    cast = {name: a.astype(wide if name == "knots" else dtype) for name, a in arrays.items()}
    return curves.replace(**(jax.device_put(cast) if isinstance(curves.coef, jax.Array) else cast))


def sample_rows(curves: Curves, x: Array) -> np.ndarray:
    """Samples of a layer's inputs, checked, as (batch, in)."""
    rows = np.asarray(x, float)
    curves.check(rows)
    if not rows.size or not np.isfinite(rows).all():
        raise InputError("Need at least one sample, and no NaN or infinite value.")
    return rows.reshape(-1, curves.in_features)


def spline(
    curves: Curves, i: int, coef: np.ndarray, x: np.ndarray, slope: bool = False
) -> np.ndarray:
    """Splines on input `i`'s knots, or their slopes: (splines, n) and (batch,) -> (batch, n)."""
    return spline_function(curves, i, coef)(x, slope)


def spline_function(
    curves: Curves, i: int, coef: np.ndarray
) -> Callable[[np.ndarray, bool], np.ndarray]:
    """`spline` as a function of `x` and `slope`, for many calls."""
    from scipy.interpolate import BSpline  # Slow to import.

    assert curves.knots is not None, "Call on_host first."
    knots, order = np.asarray(curves.knots[i]), curves.spline_order
    if curves.outside == "zero":
        # More splines, with no weight, bring the fading ends into SciPy's domain.
        spare = np.arange(1, order + 2) * (1 + np.abs(knots).max())
        knots = np.concatenate([knots[0] - spare[::-1], knots, knots[-1] + spare])
        coef = np.pad(coef, [(order + 1, order + 1), (0, 0)])
    curve = BSpline.construct_fast(knots, np.ascontiguousarray(coef), order)

    def evaluate(x: np.ndarray, slope: bool) -> np.ndarray:
        inside = np.clip(x, knots[order], knots[-order - 1])
        values, beyond = curve(inside, int(slope)), x != inside
        if curves.outside == "linear" and not slope and beyond.any():
            values[beyond] += (x - inside)[beyond, None] * curve(inside[beyond], 1)
        elif curves.outside != "linear" and slope:
            values[beyond] = 0
        return values

    return evaluate


def design(curves: Curves, i: int, x: np.ndarray) -> np.ndarray:
    """Each B-spline of input `i`: (batch,) -> (batch, splines)."""
    return spline(curves, i, np.eye(curves.coef.shape[1]), x)


def edges(curves: Curves, i: int, x: np.ndarray, slope: bool = False) -> np.ndarray:
    """The curves that leave input `i`, or their slopes: (batch,) -> (batch, out)."""
    assert curves.mask is not None, "Call on_host first."
    coef = np.asarray(curves.coef[i] * (curves.scale_spline[i] * curves.mask[i]))
    values = spline(curves, i, coef, x, slope)
    if curves.scale_base[i].any():
        values += np.outer(base(curves, x, slope), curves.scale_base[i] * curves.mask[i])
    return values


def base(curves: Curves, x: np.ndarray, slope: bool = False) -> np.ndarray:
    """The base activation, or its slope."""
    if curves.activation is jax.nn.silu:  # The usual one compiles nothing.
        sigmoid = 0.5 + 0.5 * np.tanh(x / 2)
        return sigmoid * (1 + x * (1 - sigmoid)) if slope else x * sigmoid
    with float64_on_host():
        return np.asarray(jax.jvp(curves.activation, (x,), (np.ones_like(x),))[slope])


def all_edges(curves: Curves, x: np.ndarray) -> Iterator[np.ndarray]:
    """`edges` of one input after another, so that (batch, in, out) values are never held."""
    return (edges(curves, i, column) for i, column in enumerate(x.T))


def sums(curves: Curves, x: np.ndarray) -> np.ndarray:
    """The sums of the edges, before any are multiplied: (batch, in) -> (batch, out)."""
    return sum(all_edges(curves, x), np.asarray(curves.bias))


def activations(network: Network, x: Array) -> tuple[list[Curves], list[np.ndarray]]:
    """The layers on the host; and the inputs of each, followed by the outputs of the last."""
    layers = [on_host(curves) for curves in layers_of(network)]
    values = [sample_rows(layers[0], x)]
    for curves in layers:
        curves.check(values[-1])
        values.append(multiplied(sums(curves, values[-1]), curves.products, curves.product_bias))
    return layers, values
