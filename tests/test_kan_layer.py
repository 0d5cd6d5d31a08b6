import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.errors import ScopeParamShapeError
from jax.test_util import check_grads
from scipy.interpolate import BSpline
from scipy.special import expit

from mammojax.layers import KANLayer, kan_forward

LOW, HIGH = -1.5, 2.5


def reference(x, coef, scale_spline, scale_base, order, derivative=0):
    """Each edge's curve or its derivative from SciPy: (batch, in, out)."""
    grid = coef.shape[1] - order
    # More knots than the layer's, so that SciPy's domain holds every x; their splines are dropped.
    spare = 500
    knots = LOW + (HIGH - LOW) / grid * np.arange(-order - spare, grid + order + spare + 1)
    selected = np.eye(grid + order + 2 * spare)[:, spare:-spare]
    basis = BSpline(knots, selected, order)(x, derivative)
    s = expit(x)
    silu = [x * s, s + x * s * (1 - s), s * (1 - s) * (2 + x * (1 - 2 * s))][derivative]
    spline = np.einsum("bij,ijo->bio", basis, coef)
    return scale_spline * spline + scale_base * silu[..., None]


def random_weights(inputs, outputs, grid, order):
    rng = np.random.default_rng(order)
    return rng.normal(size=(inputs, grid + order, outputs)), *rng.normal(size=(2, inputs, outputs))


@pytest.mark.parametrize("grid", [4, 32], ids=["product", "lookup"])
@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_values_and_two_derivatives_match_scipy(order, grid):
    weights = random_weights(3, 2, grid, order)
    x = np.random.default_rng(0).uniform(-4, 5, (40, 3))
    x[:2] = [[LOW, 0.5, 1.5], [HIGH - 1, -40, 40]]  # On knots, and far outside.

    def layer(row):
        return kan_forward(row, *weights, spline_order=order, grid_range=(LOW, HIGH))

    with jax.enable_x64():
        functions = (layer, jax.jacrev(layer), jax.hessian(layer))
        values, slopes, curvatures = jax.jit(jax.vmap(lambda r: [f(r) for f in functions]))(x)
    found = [values, np.einsum("boi->bio", slopes), np.einsum("boii->bio", curvatures)]
    for derivative, result in enumerate(found):
        expected = reference(x, *weights, order, derivative)
        expected = expected if derivative else expected.sum(axis=1)
        np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "grid", "order"),
    [(50, 201, 3, 5, 3), (7, 1, 4, 1, 0), (9000, 1, 1, 3, 2), (50, 5, 3, 200, 3), (5, 2, 3, 4, 8)],
)
def test_float32_matches_scipy_on_every_path(batch, inputs, outputs, grid, order):
    weights = random_weights(inputs, outputs, grid, order)
    x = np.random.default_rng(1).uniform(-2, 3, (batch, inputs))
    layer = KANLayer(outputs, grid, order, (LOW, HIGH))
    params = dict(zip(("coef", "scale_spline", "scale_base"), weights, strict=True))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        y = jax.jit(layer.apply)({"params": params}, x)
    np.testing.assert_allclose(y, reference(x, *weights, order).sum(axis=1), atol=3e-4)


@pytest.mark.parametrize(
    "case", json.loads((Path(__file__).parent / "references/pykan_layer.json").read_text())
)
def test_matches_pykan_given_its_weights(case):
    layer = KANLayer(2, case["grid_size"], case["spline_order"], tuple(case["grid_range"]))
    params = {name: jnp.array(case[name]) for name in ("coef", "scale_spline", "scale_base")}
    y, pullback = jax.vjp(
        jax.jit(lambda x: layer.apply({"params": params}, x)), jnp.array(case["x"])
    )
    np.testing.assert_allclose(y, case["y"], atol=1e-5)
    np.testing.assert_allclose(pullback(jnp.ones_like(y))[0], case["gradient"], atol=3e-5)


@pytest.mark.parametrize("grid", [4, 32], ids=["product", "lookup"])
def test_gradients_of_weights_and_inputs_in_both_modes(grid):
    x = np.random.default_rng(2).uniform(-1, 1, (4, 2))
    with jax.enable_x64():
        check_grads(jax.jit(kan_forward), (x, *random_weights(2, 3, grid, 3)), order=2, eps=1e-6)


@pytest.mark.parametrize("grid", [5, 40])
def test_leading_dimensions_and_dtypes(grid):
    layer = KANLayer(4, grid)
    x = np.random.default_rng(3).normal(size=(2, 3, 5)).astype(np.float32)
    variables, apply = layer.init(jax.random.key(0), x), jax.jit(layer.apply)
    y = apply(variables, x)
    np.testing.assert_allclose(y[1, 2], apply(variables, x[1, 2]), atol=1e-6)
    assert apply(variables, x[:0]).shape == (0, 3, 4)
    assert np.isnan(apply(variables, x * np.nan)).all()
    half = jax.jit(layer.clone(dtype=jnp.bfloat16).apply)(variables, x)
    assert half.dtype == jnp.bfloat16
    np.testing.assert_allclose(half.astype(np.float32), y, atol=0.05)


def test_wrong_width_and_bad_grids_are_refused():
    key, x = jax.random.key(0), jnp.zeros((2, 5))
    variables = KANLayer(4).init(key, x)
    with pytest.raises(ScopeParamShapeError):
        KANLayer(4).apply(variables, jnp.zeros((10, 1)))
    with pytest.raises(ValueError, match=r"\(\.\.\., 2\)"):
        kan_forward(x, *random_weights(2, 3, 5, 3))
    for options in ({"grid_size": 0}, {"spline_order": -1}, {"grid_range": (1.0, 1.0)}):
        with pytest.raises(ValueError, match=next(iter(options))):
            KANLayer(4, **options).init(key, x)


def test_importing_the_layers_loads_nothing_heavy():
    code = "import sys, mammojax.layers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "matplotlib", "grain", "cv2"} & set(loaded)
