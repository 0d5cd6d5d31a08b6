import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.errors import ScopeParamShapeError
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from mammojax.layers.rbf import KERNELS, RBFLayer, rbf_forward
from mammojax.training.compilation import enable_x64

FORMULAS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "multiquadric": lambda r: np.hypot(1, r),
    "inverse_multiquadric": lambda r: 1 / np.hypot(1, r),
    "thin_plate": lambda r: xlogy(r**2, r),
}
forward = jax.jit(rbf_forward, static_argnames=("kernel", "normalise"))


def problem(seed=0, batch=9, inputs=6, features=5):
    rng = np.random.default_rng(seed)
    arrays = rng.normal(size=(batch, inputs)), rng.normal(size=(features, inputs))
    return [a.astype(np.float32) for a in (*arrays, rng.uniform(0, 1, features))]


@pytest.mark.parametrize("kernel", KERNELS)
def test_values_match_scipy_distances(kernel):
    x, centres, log_widths = problem()
    x[0] = centres[0]
    expected = FORMULAS[kernel](cdist(x, centres) / np.exp(log_widths))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        plain, shares = (
            forward(x, centres, log_widths, kernel=kernel, normalise=n) for n in (False, True)
        )
    np.testing.assert_allclose(plain, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(shares, expected / abs(expected).sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_accurate_far_from_the_origin_and_with_centres_far_apart(seed):
    x, centres, log_widths = problem(seed, batch=5)
    rng = np.random.default_rng(seed)
    places = 10 ** rng.uniform(0, 5) + 10 ** (seed / 3 - 0.5) * rng.normal(size=centres.shape)
    x, centres = (0.3 * x + places).astype(np.float32), places.astype(np.float32)
    expected = FORMULAS["gaussian"](cdist(x, centres) / np.exp(log_widths))
    assert expected.max() > 0.5
    np.testing.assert_allclose(forward(x, centres, log_widths), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_derivatives_are_finite_at_a_centre(kernel):
    _, centres, log_widths = problem()

    @jax.jit
    def derivatives(normalise_weight):
        def total(*arguments):
            plain, shares = (
                rbf_forward(*arguments, kernel=kernel, normalise=n) for n in (False, True)
            )
            return plain.sum() + normalise_weight * shares[0]

        own = jax.hessian(lambda x: rbf_forward(x, centres, log_widths, kernel=kernel)[0])
        return jax.grad(total, (0, 1, 2))(centres[0], centres, log_widths), own(centres[0])

    gradients, hessian = derivatives(1.0)
    assert all(np.isfinite(part).all() for part in (*gradients, hessian))
    if sign := {"gaussian": -1, "multiquadric": 1, "inverse_multiquadric": -1}.get(kernel):
        np.testing.assert_allclose(hessian, sign * np.eye(6) / np.exp(2 * log_widths[0]), atol=1e-5)


def test_two_orders_of_derivatives_match_finite_differences():
    def total(flat):
        arrays = flat[:6].reshape(3, 2), flat[6:12].reshape(3, 2), flat[12:]
        layers = (rbf_forward(*arrays, kernel=k, normalise=k == "thin_plate") for k in KERNELS)
        return sum(jnp.square(y).sum() for y in layers)

    @jax.jit
    def derivatives(flat, direction):
        return jax.jvp(jax.value_and_grad(total), (flat,), (direction,))

    point, direction = np.random.default_rng(0).normal(size=(2, 15))
    with enable_x64():
        for narrowing in (0, 4):  # By the product, then by differences.
            point[12:] -= narrowing
            (_, gradient), (slope, curvature) = derivatives(point, direction)
            up, down = (derivatives(point + h * direction, direction)[0] for h in (1e-6, -1e-6))
            assert gradient.dtype == jnp.float64
            np.testing.assert_allclose(
                [slope, gradient @ direction], (up[0] - down[0]) / 2e-6, 1e-6
            )
            np.testing.assert_allclose(curvature, (up[1] - down[1]) / 2e-6, 1e-5)


def test_normalised_outputs_pick_the_nearest_centre_far_from_all():
    x, centres, _ = problem()
    shares = forward(1e4 * x, centres, np.zeros(5, np.float32), normalise=True)
    np.testing.assert_allclose(shares, np.eye(5)[cdist(1e4 * x, centres).argmin(1)], atol=1e-6)


def test_widths_stay_positive_however_hard_they_are_pushed():
    x, centres, log_widths = problem()
    slope = jax.jit(jax.grad(lambda w: rbf_forward(x, centres, w, kernel="gaussian").sum()))
    for rate in (1.0, 1e3, 1e9, -1e9):
        pushed = log_widths - rate * slope(log_widths)
        y = forward(np.vstack([x[:4], centres]), centres, pushed)
        np.testing.assert_allclose(np.diag(y[4:]), 1, atol=1e-4)
        assert ((y >= 0) & (y <= 1)).all() and np.isfinite(slope(pushed)).all()


def test_memory_does_not_grow_as_batch_x_centres_x_inputs():
    shapes = [jax.ShapeDtypeStruct(s, jnp.float32) for s in ((512, 512), (512, 512), (512,))]
    gradients = jax.jit(jax.grad(lambda *a: rbf_forward(*a).sum(), (0, 1, 2)))
    assert gradients.lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 20 * 4 * 512**2


def test_the_product_asks_accelerators_for_full_precision():
    text = jax.jit(jax.grad(lambda *a: rbf_forward(*a).sum(), (0, 1))).lower(*problem()).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_leading_dimensions_and_dtypes():
    layer, x = RBFLayer(4), problem(batch=6)[0].reshape(2, 3, 6)
    variables, apply = jax.jit(layer.init)(jax.random.key(0), x), jax.jit(layer.apply)
    y = apply(variables, x)
    assert 0.1 < y.mean() < 0.9
    np.testing.assert_allclose(jax.vmap(apply, (None, 0))(variables, x[1]), y[1], atol=1e-6)
    assert apply(variables, x[:0]).shape == (0, 3, 4)
    assert np.isnan(apply(variables, x * np.nan)).all()
    halves = jax.tree.map(lambda a: a.astype(jnp.bfloat16), (variables, x))
    for half in (jax.jit(layer.clone(dtype=jnp.bfloat16).apply)(variables, x), apply(*halves)):
        assert half.dtype == jnp.bfloat16
        np.testing.assert_allclose(half.astype(np.float32), y, atol=0.02)


def test_wrong_width_and_bad_options_are_refused():
    key, (x, centres, log_widths) = jax.random.key(0), problem()
    with pytest.raises(ScopeParamShapeError):
        RBFLayer(5).apply({"params": {"centres": centres, "log_widths": log_widths}}, x[:, :1])
    with pytest.raises(ValueError, match=r"\(\.\.\., 6\)"):
        rbf_forward(x[:, :1], centres, log_widths)
    with pytest.raises(ValueError, match="log_widths"):
        rbf_forward(x, centres, log_widths[:1])
    with pytest.raises(ValueError, match="thin_plate"):
        RBFLayer(4, kernel="cubic").init(key, x)
    with pytest.raises(ValueError, match="one centre"):
        RBFLayer(0).init(key, x)
