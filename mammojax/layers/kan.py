"""The Kolmogorov-Arnold layer (Liu et al. 2024, arXiv:2404.19756)."""

import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jax.typing import DTypeLike

from mammojax.layers.bspline import cardinal_bspline

# On a CPU, looking up the order + 1 active coefficients beats a matrix product over all of them
# once fewer than one in this many is active.
_LOOKUP_SPARSITY = 4
# On a CPU, XLA keeps to one thread when the result has fewer elements than this.
_SINGLE_THREAD_RESULT = 8192
# With fewer basis values than this, waking a second thread costs more than it saves.
_WORTH_A_THREAD = 40_000
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class _Spec(NamedTuple):
    """What is fixed at trace time: the uniform knots, and the matrix products' precision."""

    size: int
    order: int
    low: float
    high: float
    precision: jax.lax.PrecisionLike

    def position(self, x: jax.Array) -> jax.Array:
        """`x` in knot intervals from the first basis function's centre, in at least float32."""
        x = x.astype(jnp.float64 if x.dtype == jnp.float64 else jnp.float32)
        return (x - self.low) * (self.size / (self.high - self.low)) + (self.order - 1) / 2


def kan_forward(
    x: jax.Array,
    coef: jax.Array,
    scale_spline: jax.Array,
    scale_base: jax.Array,
    *,
    spline_order: int = 3,
    grid_range: tuple[float, float] = (-1.0, 1.0),
    precision: jax.lax.PrecisionLike = None,
) -> jax.Array:
    """`KANLayer` as a pure function. All four arrays have one floating dtype.

    Args:
        x: (..., in).
        coef: (in, grid_size + spline_order, out).
        scale_spline: (in, out).
        scale_base: (in, out).

    Returns:
        (..., out).
    """
    inputs, basis_count, outputs = coef.shape
    if x.shape[-1:] != (inputs,):
        raise ValueError(f"Expected inputs of shape (..., {inputs}), got {x.shape}.")
    spec = _Spec(basis_count - spline_order, spline_order, *grid_range, precision)
    _check_grid(spec.size, spline_order, grid_range)
    rows = x.reshape(-1, inputs)
    weights = (coef, scale_spline, scale_base)

    on_cpu = jax.default_backend() == "cpu"
    is_sparse = basis_count > _LOOKUP_SPARSITY * (spline_order + 1)
    method = _by_lookup if on_cpu and is_sparse else _by_product
    keeps_to_one_thread = on_cpu and len(rows) * outputs < _SINGLE_THREAD_RESULT
    if keeps_to_one_thread and inputs > 1 and rows.size * basis_count > _WORTH_A_THREAD:
        # Two independent halves of the inputs run side by side.
        first, second = (
            method(spec, rows[:, half], *(weight[half] for weight in weights))
            for half in (slice(inputs // 2), slice(inputs // 2, None))
        )
        y = first + second
    else:
        y = method(spec, rows, *weights)
    return y.reshape(*x.shape[:-1], outputs)


def _by_product(
    spec: _Spec, x: jax.Array, coef: jax.Array, scale_spline: jax.Array, scale_base: jax.Array
) -> jax.Array:
    """Evaluate every basis function, then multiply by all coefficients at once."""
    inputs, basis_count, outputs = coef.shape
    position = spec.position(x)[:, :, None]
    centres = jnp.arange(basis_count, dtype=position.dtype)[None, None]
    basis = cardinal_bspline(position - centres, spec.order, 0)
    basis = basis.astype(x.dtype).reshape(len(x), inputs * basis_count)
    kernel = (coef * scale_spline[:, None]).reshape(inputs * basis_count, outputs)
    matmul = functools.partial(jnp.matmul, precision=spec.precision)
    return matmul(basis, kernel) + matmul(jax.nn.silu(x), scale_base)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _by_lookup(
    spec: _Spec, x: jax.Array, coef: jax.Array, scale_spline: jax.Array, scale_base: jax.Array
) -> jax.Array:
    """Add up the inputs one at a time, reading only the active coefficients of each."""
    inputs, basis_count, outputs = coef.shape
    table = coef.reshape(inputs * basis_count, outputs)

    def add_input(total: jax.Array, edge: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        column, first_row, spline_scale, base_scale = edge
        position = spec.position(column)
        interval = jnp.clip(jnp.floor(position - (spec.order - 1) / 2), 0, spec.size - 1)
        rows = first_row + interval.astype(jnp.int32)
        steps = jnp.arange(spec.order + 1, dtype=position.dtype)
        basis = cardinal_bspline((position - interval)[None] - steps[:, None], spec.order, 0)
        spline = sum(
            basis[j][:, None] * table.at[rows + j].get(**_IN_BOUNDS).astype(total.dtype)
            for j in range(spec.order + 1)
        )
        base = jax.nn.silu(column.astype(total.dtype))[:, None]
        return total + spline_scale[None] * spline + base_scale[None] * base, None

    dtype = spec.position(x).dtype
    first_rows = jnp.arange(inputs, dtype=jnp.int32) * basis_count
    edges = (x.T, first_rows, scale_spline.astype(dtype), scale_base.astype(dtype))
    total, _ = jax.lax.scan(add_input, jnp.zeros((len(x), outputs), dtype), edges)
    return total.astype(x.dtype)


@_by_lookup.defjvp
def _by_lookup_jvp(
    spec: _Spec, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # Differentiating the loop itself would store (batch, in, out) values, and scatter.
    _, tangent = jax.jvp(functools.partial(_by_product, spec), primals, tangents)
    return _by_lookup(spec, *primals), tangent


def _check_grid(grid_size: int, spline_order: int, grid_range: tuple[float, float]) -> None:
    if grid_size < 1 or spline_order < 0:
        raise ValueError(
            f"Need grid_size >= 1 and spline_order >= 0, got {grid_size} and {spline_order}."
        )
    if not -math.inf < grid_range[0] < grid_range[1] < math.inf:
        raise ValueError(f"grid_range must be finite and increasing, got {grid_range}.")


def _symmetric_uniform(bound: float) -> nn.initializers.Initializer:
    def init(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return init


class KANLayer(nn.Module):
    """A learned curve on each edge from an input to an output: (..., in) -> (..., features).

        y_o = sum_i scale_base[i, o] silu(x_i) + scale_spline[i, o] sum_j coef[i, j, o] B_j(x_i)

    The knots are pykan's: `grid_size` equal intervals over `grid_range`, and `spline_order` more
    on each side. The spline fades to zero over those, leaving the SiLU term, so scale the inputs
    to the grid.

    >>> layer = KANLayer(4)
    >>> x = jnp.zeros((2, 7, 3))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 7, 4)

    Attributes:
        features: number of outputs.
        grid_size: number of intervals in `grid_range`.
        spline_order: polynomial degree; 3 is cubic.
        grid_range: the interval that the inputs are expected in.
        dtype: dtype of the computation; by default, inferred from inputs and parameters.
        param_dtype: dtype of the parameters.
        precision: precision of the matrix products, as in `flax.linen.Dense`.
    """

    features: int
    grid_size: int = 5
    spline_order: int = 3
    grid_range: tuple[float, float] = (-1.0, 1.0)
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    precision: jax.lax.PrecisionLike = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _check_grid(self.grid_size, self.spline_order, self.grid_range)
        if jnp.ndim(x) == 0:
            raise ValueError("Expected inputs of shape (..., in), got a scalar.")
        inputs = x.shape[-1]
        edges = (inputs, self.features)
        curves = (inputs, self.grid_size + self.spline_order, self.features)
        scale = inputs**-0.5
        weights = (
            self.param("coef", _symmetric_uniform(0.25 / self.grid_size), curves, self.param_dtype),
            self.param("scale_spline", nn.initializers.constant(scale), edges, self.param_dtype),
            self.param("scale_base", _symmetric_uniform(scale), edges, self.param_dtype),
        )
        return kan_forward(
            *promote_dtype(x, *weights, dtype=self.dtype),
            spline_order=self.spline_order,
            grid_range=self.grid_range,
            precision=self.precision,
        )
