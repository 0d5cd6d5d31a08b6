"""Changing the grids of layers that run inside `scan`, `vmap`, `remat` or `jit`.

There a layer sees traced slices of stacked arrays. So each array that may change gets a twin that
numbers its places, which the transformations slice alike. A layer then reports its curves, inputs
and places to the host, and the new curves go back to those places.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan.curves import Array, Curves
from mammojax.layers.kan.grids import adapt_grid, refine_in_module

# The arrays that a new grid changes, and the names of their twins. Axis 1 runs along the grid.
TWINS = {"coef": "coef_places", "knots": "knots_places"}
NO_KNOTS = "The model has no knots to adapt: build its layers with adaptive=True."

Change = Callable[[Curves, np.ndarray, int], Curves | None]
"""(curves, inputs, the wanted grid size) -> new curves, or None to leave them."""


class _Call(NamedTuple):
    grid_size: int
    curves: Curves
    places: dict[str, np.ndarray]
    rows: np.ndarray


# Global, since a compiled model keeps its callback, which may run on any thread.
_calls: list[_Call] = []
_listening = threading.Lock()


def adapting(**options: float) -> Change:
    """`adapt_grid` of the layers that have knots."""

    def change(curves: Curves, rows: np.ndarray, grid_size: int) -> Curves | None:
        return None if curves.knots is None else adapt_grid(curves, rows, grid_size, **options)

    return change


def refining(curves: Curves, rows: np.ndarray, grid_size: int) -> Curves | None:
    return None if grid_size == curves.grid_size else refine_in_module(curves, grid_size, rows)


def report(curves: Curves, x: jax.Array, places: dict[str, Array], grid_size: int) -> jax.Array:
    """From a layer that `regridded` runs: its curves, its inputs and its twins.

    The layer must go on with the inputs that this returns, which depend on the callback. Linen's
    `scan` refuses a callback that is kept for its effect alone.
    """
    curves.check(x)
    values = jax.lax.stop_gradient((curves, places, x.reshape(-1, curves.in_features)))
    record, answer = functools.partial(_record, grid_size), jax.ShapeDtypeStruct((), bool)
    return jnp.where(jax.pure_callback(record, answer, *values, vmap_method="sequential"), x, 0)


def _record(grid_size: int, *values: Any) -> np.bool_:
    _calls.append(_Call(grid_size, *jax.tree.map(np.array, values)))
    return np.True_


def regridded(
    arrays: Sequence[Array], run: Callable[[list[np.ndarray]], Any], change: Change
) -> dict[int, Array]:
    """The new value of each array that `change` alters, by its position in `arrays`.

    Args:
        arrays: a model's coefficients and knots, stacked along any axes or not at all.
        run: given their twins, calls the model so that its layers `report`.
    """
    starts = np.cumsum([0, *(array.size for array in arrays)])
    twins = [
        np.arange(start, start + array.size, dtype=np.int32).reshape(array.shape)
        for start, array in zip(starts, arrays, strict=False)
    ]
    with _listening:
        try:
            jax.block_until_ready(run(twins))
            calls = list(_calls)
        finally:
            _calls.clear()

    pieces: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for call, rows in _with_all_rows(calls):
        if (new := change(call.curves, rows, call.grid_size)) is not None:
            for name, places in call.places.items():
                number = int(np.searchsorted(starts, places.flat[0], "right")) - 1
                pieces.setdefault(number, []).append((places - starts[number], getattr(new, name)))
    return {number: _assembled(arrays[number], own) for number, own in pieces.items()}


def _with_all_rows(calls: list[_Call]) -> list[tuple[_Call, np.ndarray]]:
    """One call for each slice of coefficients, with the inputs of all calls on the same knots."""
    slices: dict[int, tuple[_Call, int]] = {}
    rows: dict[int, list[np.ndarray]] = {}
    for call in calls:
        coef, knots = call.places["coef"].flat[0], call.places.get("knots", call.places["coef"])
        if slices.setdefault(coef, (call, knots.flat[0]))[1] != knots.flat[0]:
            raise InputError("Layers that share their parameters must share their knots too.")
        rows.setdefault(knots.flat[0], []).append(call.rows)
    return [(call, np.concatenate(rows[knots])) for call, knots in slices.values()]


def _assembled(old: Array, pieces: list[tuple[np.ndarray, np.ndarray]]) -> Array:
    """A stacked array from its new slices, each given with the flat places of the old one."""
    places, values = pieces[0]
    first, last = np.transpose(np.unravel_index(places[0, [0, -1]].reshape(2, -1)[:, 0], old.shape))
    along_grid = np.flatnonzero(first != last)
    axis = along_grid[0] if len(along_grid) else old.ndim - 2  # A lone spline spans no axis.
    shape = (*old.shape[:axis], values.shape[1], *old.shape[axis + 1 :])
    if shape != old.shape and len(pieces) * places.size != old.size:
        raise InputError("To change a stack's grid size, the call must reach each of its layers.")
    new = np.array(old) if shape == old.shape else np.empty(shape, old.dtype)
    for places, values in pieces:
        index = list(np.unravel_index(places[:, :1], old.shape))
        index[axis] = np.arange(shape[axis]).reshape(-1, *[1] * (places.ndim - 2))
        new[tuple(index)] = values
    return jax.device_put(new) if isinstance(old, jax.Array) else new
