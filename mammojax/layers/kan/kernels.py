"""Pallas kernels for NVIDIA GPUs, which evaluate the splines in registers and never store them.

Each multiplies one spline's values on a tile of samples and inputs on the tensor cores. The arrays
are float32: `position` (batch, in) as in `Basis`, `weights` (in, splines, out), `pull` (batch, out)
and `table`, from `knot_table`, or None on uniform knots.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from mammojax.layers.kan.bspline import bspline, cardinal_bspline

Ref = Any
# Three TF32 products on the tensor cores, as accurate as one in float32.
ALGORITHM: Any = jax.lax.DotAlgorithmPreset.TF32_TF32_F32_X3
INTERPRET = False
"""Tests set this, to run the kernels on a CPU."""


class Tiling(NamedTuple):
    """The longest tile on each axis, and how it is run."""

    samples: int
    inputs: int
    outputs: int
    warps: int
    stages: int
    programs: int = 264
    """A long sum is shared out until there are about this many programs."""

    def fitted(self, *sizes: int) -> "Tiling":
        """Cut down to (batch, in, out). The tensor cores take no side under 16."""
        sides = (max(16, pl.next_power_of_2(size)) for size in sizes)
        samples, inputs, outputs = map(min, self[:3], sides)
        return self._replace(samples=samples, inputs=inputs, outputs=outputs)


FORWARD = Tiling(128, 32, 64, 4, 2)
TO_POSITION = Tiling(128, 64, 32, 4, 3)
TO_WEIGHTS = Tiling(32, 64, 64, 4, 3, 528)


class _Span(NamedTuple):
    """The `number`th tile along an axis."""

    number: Any
    length: int


def knot_table(knots: jax.Array, order: int) -> jax.Array:
    """(in, knots) -> (order + 2, knots, in): the knots, then `bspline`'s inverses by degree."""
    rows = [knots.T]
    for degree in range(order + 1):
        lengths = jnp.roll(rows[0], -degree - 1, axis=0) - rows[0]
        rows.append(1 / jnp.where(lengths > 0, lengths, jnp.inf))
    return jnp.stack(rows)


def forward(
    order: int, table: jax.Array | None, position: jax.Array, weights: jax.Array
) -> jax.Array:
    """The sum of the splines: (batch, out)."""
    (batch, inputs), (_, count, outputs) = position.shape, weights.shape
    tile = FORWARD.fitted(batch, inputs, outputs)
    grid = pl.cdiv(batch, tile.samples), pl.cdiv(outputs, tile.outputs)
    shares, summed = _shared_sum(pl.cdiv(inputs, tile.inputs), grid, tile)

    def kernel(table: Ref, position: Ref, weights: Ref, out: Ref) -> None:
        rows, columns = _Span(pl.program_id(0), tile.samples), _Span(pl.program_id(1), tile.outputs)

        def add_inputs(number: jax.Array, total: jax.Array) -> jax.Array:
            span = _Span(number, tile.inputs)
            x = _load(position, rows, span)

            def add_spline(j: jax.Array, total: jax.Array) -> jax.Array:
                values = _spline(order, table, x, span, j, 0)
                return total + _product(values, _load(weights, span, j, columns), 1, 0)

            return jax.lax.fori_loop(0, count, add_spline, total)

        total = summed(add_inputs, (tile.samples, tile.outputs))
        _store(out, total, pl.program_id(2), rows, columns)

    shape = shares, batch, outputs
    return _run(kernel, shape, (*grid, shares), tile, table, position, weights).sum(axis=0)


def to_position(
    order: int, table: jax.Array | None, position: jax.Array, weights: jax.Array, pull: jax.Array
) -> jax.Array:
    """The gradient of the positions, where `pull` is that of the outputs."""
    (batch, inputs), (_, count, outputs) = position.shape, weights.shape
    tile = TO_POSITION.fitted(batch, inputs, outputs)

    def kernel(table: Ref, position: Ref, weights: Ref, pull: Ref, out: Ref) -> None:
        rows, span = _Span(pl.program_id(0), tile.samples), _Span(pl.program_id(1), tile.inputs)
        x = _load(position, rows, span)

        def add_spline(j: jax.Array, total: jax.Array) -> jax.Array:
            def add_outputs(number: jax.Array, part: jax.Array) -> jax.Array:
                columns = _Span(number, tile.outputs)
                operands = _load(pull, rows, columns), _load(weights, span, j, columns)
                return part + _product(*operands, 1, 1)

            tiles = pl.cdiv(outputs, tile.outputs)
            part = jax.lax.fori_loop(0, tiles, add_outputs, jnp.zeros_like(x))
            return total + part * _spline(order, table, x, span, j, 1)

        _store(out, jax.lax.fori_loop(0, count, add_spline, jnp.zeros_like(x)), rows, span)

    grid = pl.cdiv(batch, tile.samples), pl.cdiv(inputs, tile.inputs)
    return _run(kernel, position.shape, grid, tile, table, position, weights, pull)


def to_weights(
    order: int, table: jax.Array | None, position: jax.Array, weights: jax.Array, pull: jax.Array
) -> jax.Array:
    """The gradient of the weights, where `pull` is that of the outputs."""
    (batch, inputs), (_, count, outputs) = position.shape, weights.shape
    tile = TO_WEIGHTS.fitted(batch, inputs, outputs)
    grid = count * pl.cdiv(inputs, tile.inputs), pl.cdiv(outputs, tile.outputs)
    shares, summed = _shared_sum(pl.cdiv(batch, tile.samples), grid, tile)

    def kernel(table: Ref, position: Ref, pull: Ref, out: Ref) -> None:
        j, span = pl.program_id(0) % count, _Span(pl.program_id(0) // count, tile.inputs)
        columns = _Span(pl.program_id(1), tile.outputs)

        def add_samples(number: jax.Array, total: jax.Array) -> jax.Array:
            rows = _Span(number, tile.samples)
            values = _spline(order, table, _load(position, rows, span), span, j, 0)
            return total + _product(values, _load(pull, rows, columns), 0, 0)

        total = summed(add_samples, (tile.inputs, tile.outputs))
        _store(out, total, pl.program_id(2), span, j, columns)

    shape = shares, *weights.shape
    return _run(kernel, shape, (*grid, shares), tile, table, position, pull).sum(axis=0)


def _spline(
    order: int, table: Ref | None, x: jax.Array, span: _Span, j: jax.Array, derivative: int
) -> jax.Array:
    """Spline `j` of each input in `span`, or its slope, on a tile of positions."""
    if table is None:
        return cardinal_bspline(x - j.astype(x.dtype), order, derivative)

    def rows(kind: int, count: int) -> list[jax.Array]:
        return [_load(table, jnp.int32(kind), j + m, span)[None] for m in range(count)]

    inverses = [rows(degree + 1, order + 1 - degree) for degree in range(order + 1)]
    return bspline(x, rows(0, order + 2), inverses, derivative)


def _product(left: jax.Array, right: jax.Array, left_axis: int, right_axis: int) -> jax.Array:
    axes = ((left_axis,), (right_axis,)), ((), ())
    return jax.lax.dot_general(left, right, axes, precision=None if INTERPRET else ALGORITHM)


def _shared_sum(terms: int, grid: tuple[int, int], tile: Tiling) -> tuple[int, Callable]:
    """Share a sum out along a third axis of the grid: how many shares, and a program's own."""
    each = pl.cdiv(terms, max(1, tile.programs // (grid[0] * grid[1])))

    def summed(add: Callable, shape: tuple[int, int]) -> jax.Array:
        first = pl.program_id(2) * each
        zeros = jnp.zeros(shape, jnp.float32)
        return jax.lax.fori_loop(first, jnp.minimum(first + each, terms), add, zeros)

    return pl.cdiv(terms, each), summed


def _window(ref: Ref, places: tuple) -> tuple[Ref, jax.Array | None]:
    """The tile at `places`, each a span or one index, and which of it lies inside the array."""
    spans = [pair for pair in zip(places, ref.shape, strict=True) if isinstance(pair[0], _Span)]
    shape, inside = [span.length for span, _ in spans], None
    for axis, ((number, length), size) in enumerate(spans):
        if size % length:
            fits = number * length + jax.lax.broadcasted_iota(jnp.int32, shape, axis) < size
            inside = fits if inside is None else inside & fits
    index = (pl.ds(p.number * p.length, p.length) if isinstance(p, _Span) else p for p in places)
    return ref.at[tuple(index)], inside


def _load(ref: Ref, *places: Any) -> jax.Array:
    window, inside = _window(ref, places)
    return triton.load(window, mask=inside, other=None if inside is None else 0.0)


def _store(ref: Ref, values: jax.Array, *places: Any) -> None:
    window, inside = _window(ref, places)
    triton.store(window, values, mask=inside)


def _run(
    kernel: Callable, shape: tuple[int, ...], grid: tuple[int, ...], tile: Tiling, *arrays: Any
) -> jax.Array:
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(shape, jnp.float32),
        grid=grid,
        compiler_params=triton.CompilerParams(num_warps=tile.warps, num_stages=tile.stages),
        interpret=INTERPRET,
    )(*arrays)
