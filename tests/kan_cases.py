"""Random curves, and their values by another route than the library's."""

import jax
import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.special import expit

from mammojax.layers import Curves

LOW, HIGH = -1.5, 2.5


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """For the modules that import it: their programs are tiny, and run once."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def random_curves(inputs, outputs, grid, order=3, adapted=False, outside="constant", seed=0):
    rng = np.random.default_rng(seed)
    knots = None
    if adapted:
        knots = np.cumsum(rng.uniform(0.2, 1, (inputs, grid + 2 * order + 1)), axis=1)
        knots -= knots[:, [order]]
        knots = LOW + (HIGH - LOW) * knots / knots[:, [order + grid]]
    return Curves(
        rng.normal(size=(inputs, grid + order, outputs)),
        *rng.normal(size=(2, inputs, outputs)),
        knots=knots,
        spline_order=order,
        grid_range=(LOW, HIGH),
        outside=outside,
    )


def reference_edges(curves, x, derivative=0):
    """Each edge's curve or its derivative, from one SciPy B-spline at a time: (batch, in, out)."""
    order, grid, x = curves.spline_order, curves.grid_size, np.asarray(x, float)
    uniform = LOW + (HIGH - LOW) / grid * np.arange(-order, grid + order + 1)
    basis = np.zeros((*x.shape, grid + order))
    for i, j in np.ndindex(basis.shape[1:]):
        knots = uniform if curves.knots is None else np.asarray(curves.knots[i], float)
        own, column = knots[j : j + order + 2], x[:, i]
        element = BSpline.basis_element(own, extrapolate=False)
        low, high = (-np.inf, np.inf) if curves.outside == "zero" else knots[[order, order + grid]]
        inside, beyond = np.clip(column, low, high - 1e-13), (column < low) | (column > high)
        # Asking SciPy 1.16 for a derivative beyond the order corrupts its memory.
        at = [element(inside, n) if n <= order else 0 for n in range(3)]
        at = [np.nan_to_num(values) * (inside < own[-1]) for values in at]
        continued = [at[0], 0, 0]
        if curves.outside == "linear":
            continued = [at[0] + (column - inside) * at[1], at[1], 0]
        basis[:, i, j] = np.where(beyond, continued[derivative], at[derivative])
    s = expit(x)
    silu = [x * s, s + x * s * (1 - s), s * (1 - s) * (2 + x * (1 - 2 * s))][derivative]
    spline = np.einsum("bij,ijo->bio", basis, curves.coef)
    edges = curves.scale_spline * spline + curves.scale_base * silu[..., None]
    return edges if curves.mask is None else edges * curves.mask


def reference(network, x):
    for curves in [network] if isinstance(network, Curves) else network:
        x = reference_edges(curves, x).sum(axis=1) + (0 if curves.bias is None else curves.bias)
    return x
