"""The values of a layer's B-splines at its inputs, on the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mammojax.layers.kan.bspline import bspline, cardinal_bspline, knot_windows
from mammojax.layers.kan.curves import Curves, at_least_float32
from mammojax.platforms import has_fixed_shape

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
# With fewer inputs than this, one more pass over them costs more than placing each anew.
_WORTH_STORING = 20_000


class Basis:
    """A layer's inputs, placed on its grids. All results are in at least float32.

    Args:
        x: (batch, in).
        batch_last: whether results end in the batch axis, or begin with it.

    Attributes:
        position: `x`, or its transpose, in the units of the knots and kept to the grid.
        rate: what turns a slope in `position` into one in `x`.
    """

    def __init__(self, curves: Curves, x: jax.Array, batch_last: bool = False) -> None:
        self.order, self.size, self.batch_last = curves.spline_order, curves.grid_size, batch_last
        x = (x.T if batch_last else x).astype(at_least_float32(x.dtype))
        low: Any
        high: Any
        if curves.knots is None:
            # In knot intervals from the first spline's centre.
            self.knots, scale = None, self.size / float(np.diff(curves.grid_range)[0])
            low, high = np.array([0, self.size], x.dtype) + (self.order - 1) / 2
            x, last = (x - curves.grid_range[0]) * scale + low, np.nextafter(high, low)
        else:
            self.knots, scale = jax.lax.stop_gradient(jnp.asarray(curves.knots, x.dtype)), 1.0
            ends = (self.knots[:, self.order], self.knots[:, self.order + self.size])
            low, high = (jnp.expand_dims(end, int(batch_last)) for end in ends)
            last = jnp.nextafter(high, low)
        self.position = x if curves.outside == "zero" else _clamp(x, low, high, last)
        if batch_last or (has_fixed_shape(x) and x.size > _WORTH_STORING):
            self.position = computed_once(self.position)
        self.beyond = x - self.position if curves.outside == "linear" else None
        is_held = (curves.outside == "constant") & ((x < low) | (x > high))
        self.rate = jnp.where(is_held, 0, scale).astype(x.dtype)

    def dense(self, derivative: int = 0, only: int | None = None) -> jax.Array:
        """All splines or `only` one, or slopes: (batch, in, splines) or (in, splines, batch)."""
        axis, others = (1, (0, 2)) if self.batch_last else (2, (0, 1))
        start, stop = (0, self.size + self.order) if only is None else (only, only + 1)
        if self.knots is None:
            centres = jnp.arange(start, stop, dtype=self.position.dtype)
            return self._values(jnp.expand_dims(centres, others), axis, derivative)
        knots = self.knots[:, start : stop + self.order + 1]
        return self._values(knots[..., None] if self.batch_last else knots[None], axis, derivative)

    def active(self, derivative: int = 0) -> tuple[jax.Array, jax.Array]:
        """The first spline that is not zero, (in, batch), and it and the next: (order + 1, ...)."""
        assert self.batch_last
        if self.knots is None:
            interval = jnp.floor(jax.lax.stop_gradient(self.position) - (self.order - 1) / 2)
            interval = jnp.where(interval > 0, interval, 0)
            interval = jnp.where(interval < self.size - 1, interval, self.size - 1)
            steps = jnp.arange(self.order + 1, dtype=interval.dtype)[:, None, None]
            return interval.astype(jnp.int32), self._values(interval[None] + steps, 0, derivative)

        inputs, count = self.knots.shape
        table = self.knots.ravel()
        start = jnp.arange(inputs, dtype=jnp.int32)[:, None] * count
        first, left = jnp.broadcast_to(start, self.position.shape), self.size
        while left > 1:  # Bisection.
            middle = first + left // 2
            is_past = table.at[middle + self.order].get(**IN_BOUNDS) <= self.position
            first, left = jnp.where(is_past, middle, first), left - left // 2
        window = jax.lax.GatherDimensionNumbers((2,), (), (0,))
        knots = jax.lax.gather(
            table, first[..., None], window, (2 * self.order + 2,), mode=IN_BOUNDS["mode"]
        )
        return first - start, self._values(jnp.moveaxis(knots, 2, 0), 0, derivative)

    def _values(self, places: jax.Array, axis: int, derivative: int) -> jax.Array:
        """Of the splines whose centres or knots, `places`, run along a new `axis`."""
        position = jnp.expand_dims(self.position, axis)

        def splines(derivative: int) -> jax.Array:
            if self.knots is None:
                return cardinal_bspline(position - places, self.order, derivative)
            return bspline(position, *knot_windows(places, self.order, axis), derivative)

        if self.beyond is None or derivative:
            return splines(derivative)
        return splines(0) + jnp.expand_dims(self.beyond, axis) * splines(1)


def computed_once(values: jax.Array) -> jax.Array:
    """The same values, which XLA will store where it would compute them anew at each use.

    It repeats any cheap operation inside a consumer's loop, even across an optimization barrier,
    but not a division.
    """
    return values / jnp.where(jnp.isnan(values), 2, 1).astype(values.dtype)


def stored(values: jax.Array) -> jax.Array:
    """The same values, through a loop, which XLA cannot fuse with a transpose on either side."""
    return jax.lax.scan(lambda carry, _: (-carry, None), values, length=2)[0]


@jax.custom_jvp
def _clamp(x: jax.Array, low: jax.Array, high: jax.Array, last: jax.Array) -> jax.Array:
    """Into [low, last], since intervals are open on the right. The slope is 1 up to `high`."""
    x = jnp.where(x < low, low, x)
    return jnp.where(x > last, last, x)


@_clamp.defjvp
def _clamp_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    x, low, high, _ = primals
    return _clamp(*primals), jnp.where((low <= x) & (x <= high), tangents[0], 0)
