"""Moving and adding knots while keeping the learned curves."""

import numpy as np

from mammojax.errors import InputError
from mammojax.layers.kan import host
from mammojax.layers.kan.curves import Array, Curves, at_least_float32, uniform_knots

# The weight of points spread over the grid, beside that of the samples. They decide only what the
# samples leave open.
_ANCHOR_WEIGHT = 1e-4


def adapt_grid(
    curves: Curves,
    x: Array,
    grid_size: int | None = None,
    *,
    uniformity: float = 0.1,
    margin: float = 0.0,
) -> Curves:
    """Give each input knots that follow its samples, and refit the curves to their old values.

    Args:
        x: (..., in). Any number of samples will do, and a constant column keeps its old range.
        grid_size: the new number of intervals; by default, the present one.
        uniformity: 0 puts the knots at the samples' quantiles, and 1 at equal distances.
        margin: how far the grid reaches beyond the samples on each side, as a share of their range.
    """
    size = curves.grid_size if grid_size is None else grid_size
    if size < 1 or not 0 <= uniformity <= 1 or not 0 <= margin < np.inf:
        raise InputError(
            "Need grid_size >= 1, uniformity from 0 to 1 and margin >= 0, got "
            f"{size}, {uniformity} and {margin}."
        )
    rows, old = host.sample_rows(curves, x), host.on_host(curves)
    shares = np.linspace(0, 1, size + 1)
    # Of distinct values, since knots would pile up on a value that many samples share.
    quantiles = np.stack([np.quantile(np.unique(column), shares) for column in rows.T])
    low, high = quantiles[:, :1], quantiles[:, -1:]
    grid = uniformity * (low + (high - low) * shares) + (1 - uniformity) * quantiles
    grid[:, [0, -1]] += margin * (high - low) * [-1, 1]

    ends = _grid(old)[:, [0, -1]]
    ends = np.hstack([np.minimum(ends[:, :1], low), np.maximum(ends[:, 1:], high)])
    grid = np.where(high > low, grid, ends @ np.stack([1 - shares, shares]))
    # Knots stay apart once they are rounded to their dtype.
    epsilon = np.finfo(at_least_float32(curves.coef.dtype)).eps
    gaps = (8 * epsilon * np.abs(grid).max(axis=1, keepdims=True) + 1e-12) * np.arange(size + 1)
    grid = np.maximum.accumulate(grid - gaps, axis=1) + gaps

    # The outer intervals repeat the last ones, so that coefficients stay near the curve's values.
    widths, steps = np.diff(grid), np.arange(1, curves.spline_order + 1)
    before, after = grid[:, :1] - widths[:, :1] * steps[::-1], grid[:, -1:] + widths[:, -1:] * steps
    return _refitted(curves, np.hstack([before, grid, after]), rows)


def refine_grid(curves: Curves, grid_size: int, x: Array | None = None) -> Curves:
    """The same curves on more intervals.

    A layer with knots of its own keeps them and gains more, which changes no curve. So does one
    with `outside="zero"`, whose outer intervals must keep their width. Otherwise the intervals stay
    equal: that is exact where `grid_size` is a multiple of the present size, and else a
    least-squares fit.

    Args:
        x: (..., in), samples for that fit to favour.
    """
    if grid_size < curves.grid_size:
        raise InputError(
            f"grid_size {grid_size} is below the present {curves.grid_size}. To coarsen a grid, "
            "adapt it."
        )
    rows = None if x is None else host.sample_rows(curves, x)
    old, order = host.on_host(curves), curves.spline_order
    if curves.knots is None and curves.outside != "zero":
        knots = uniform_knots(curves.in_features, grid_size, order, curves.grid_range)
        is_exact = grid_size % curves.grid_size == 0
        return _refitted(curves, knots, None if is_exact else rows).replace(knots=None)
    grid = np.stack([_subdivided(points, grid_size) for points in _grid(old)])
    outer = np.split(np.asarray(old.knots), [order, order + curves.grid_size + 1], axis=1)
    return _refitted(curves, np.hstack([outer[0], grid, outer[2]]), None)


def refine_in_module(curves: Curves, grid_size: int, x: Array | None) -> Curves:
    """`refine_grid` for a module, which has a place for knots only if it was built with one."""
    refined = refine_grid(curves, grid_size, x)
    if curves.knots is None and refined.knots is not None:
        raise InputError('To refine a layer with outside="zero", build it with adaptive=True.')
    return refined


def _grid(curves: Curves) -> np.ndarray:
    """The knots without the outer ones: (in, grid_size + 1)."""
    return np.asarray(curves.knots)[:, curves.spline_order :][:, : curves.grid_size + 1]


def _subdivided(points: np.ndarray, size: int) -> np.ndarray:
    """Cut each interval into equal parts, `size` in all. The widest take any extra cuts."""
    widths = np.diff(points)
    parts = np.full(len(widths), size // len(widths))
    parts[np.argsort(-widths, kind="stable")[: size % len(widths)]] += 1
    return np.interp(np.arange(size + 1), np.cumsum([0, *parts]), points)


def _refitted(curves: Curves, knots: np.ndarray, rows: np.ndarray | None) -> Curves:
    """The splines on `knots` that are nearest to the old ones, by least squares."""
    old, order = host.on_host(curves), curves.spline_order
    knots = np.asarray(host.like(curves, knots=knots).knots, float)
    coef = np.empty((curves.in_features, knots.shape[1] - order - 1, curves.out_features))
    new = old.replace(coef=coef, knots=knots)
    # Enough points in every interval to pin its polynomial down.
    shares = (np.arange(order + 1) + 0.5) / (order + 1)
    for i, grid in enumerate(_grid(new)):
        points = (grid[:-1, None] + np.diff(grid)[:, None] * shares).ravel()
        weights = np.full(len(points), _ANCHOR_WEIGHT / len(points))
        if rows is not None:
            points = np.concatenate([points, rows[:, i]])
            weights = np.concatenate([weights, np.full(len(rows), 1 / len(rows))])
        design = host.design(new, i, points)
        values = host.spline(old, i, np.asarray(old.coef[i]), points)
        # An outer spline barely reaches into the grid, so all are brought to one norm.
        norms = np.sqrt(weights @ np.square(design)) + np.finfo(float).tiny
        weighted = (design / norms).T * weights
        # The system is singular only where imported knots coincide.
        inverse = np.linalg.pinv(weighted @ design / norms, hermitian=True)
        coef[i] = inverse @ (weighted @ values) / norms[:, None]
    return host.like(curves, coef=coef, knots=knots)
