"""Adapting and refining grids."""

import jax
import numpy as np
import pytest
from kan_cases import HIGH, LOW, random_curves, reference

from mammojax.errors import InputError
from mammojax.layers import adapt_grid, kan_forward, prune, refine_grid
from mammojax.layers.kan import host

RNG = np.random.default_rng(0)
AWKWARD = {
    "constant columns": np.tile([0.0, 7.0], (50, 1)),
    "one sample": np.array([[0.3, -9.0]]),
    "three samples": RNG.normal(size=(3, 2)),
    "two values": RNG.integers(2, size=(200, 2)).astype(float),
    "mostly zeros": RNG.normal(size=(200, 2)) * (RNG.random((200, 2)) < 0.03),
    "an outlier": np.vstack([RNG.normal(size=(5, 2)), [1e3, -1e3]]),
    "a hair apart": 1 + 1e-7 * RNG.integers(3, size=(40, 2)),
    "tiny": 1e-30 * RNG.normal(size=(40, 2)),
    "far away": 1e6 + RNG.normal(size=(40, 2)),
}


def single(curves):
    return jax.tree.map(np.float32, curves)


def outputs(network, x):
    return host.activations(network, x)[1][-1]


@pytest.mark.parametrize("name", AWKWARD)
def test_refitting_survives_awkward_samples_even_after_pruning(name):
    x = AWKWARD[name].astype(np.float32)
    whole = [single(random_curves(2, 3, 5)), single(random_curves(3, 1, 5, adapted=True))]
    for network in (whole, prune(whole, x, 0.2), prune(whole, x, 1.0)):
        layers, values = network, host.activations(network, x)[1]
        for curves, inputs, y in zip(layers, values, values[1:], strict=False):
            refitted = refine_grid(adapt_grid(curves, inputs, 40, uniformity=0.0), 60, inputs)
            assert (np.diff(refitted.knots) > 0).all() and np.abs(refitted.coef).max() < 100
            np.testing.assert_allclose(outputs(refitted, inputs), y, atol=0.02, rtol=1e-5)

    adapted = adapt_grid(whole[0], x, 40, uniformity=0.0)
    rows = np.resize(x, (8, 2))
    y, slopes = _values_and_slopes(adapted, rows)
    np.testing.assert_allclose(y, outputs(adapted, rows), atol=1e-4, rtol=1e-5)
    assert np.isfinite(slopes).all()


@jax.jit
def _values_and_slopes(curves, x):
    return jax.jvp(lambda x: kan_forward(curves, x), (x,), (x,))


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("outside", ["constant", "linear", "zero"])
def test_refinement_changes_no_value(order, outside):
    x = RNG.uniform(-6, 7, (200, 2))
    curves = random_curves(2, 3, 5, order, True, outside)
    for size, samples in [(5, None), (6, x[:1]), (13, None), (40, x)]:
        refined = refine_grid(curves, size, samples)
        assert refined.grid_size == size
        np.testing.assert_allclose(reference(refined, x), reference(curves, x), atol=1e-7)

    curves = random_curves(2, 3, 5, order, False, outside)
    refined = refine_grid(curves, 15, x)
    assert (refined.knots is None) == (outside != "zero")
    np.testing.assert_allclose(reference(refined, x), reference(curves, x), atol=1e-7)


def test_equal_intervals_that_do_not_nest_keep_the_curves_closely():
    curves, x = random_curves(2, 3, 5), RNG.uniform(LOW, HIGH, (200, 2))
    y = reference(curves, x)
    assert (reference(refine_grid(curves, 12), x) - y).std() < 0.005 * y.std()


def test_adapted_knots_share_out_the_samples_and_keep_the_curves():
    x = np.column_stack([RNG.exponential(0.3, 4000), RNG.normal(-1, 0.1, 4000)])
    curves = random_curves(2, 3, 5)
    adapted = adapt_grid(curves, x, 20, uniformity=0)
    for column, knots in zip(x.T, adapted.knots, strict=True):
        np.testing.assert_allclose(np.histogram(column, knots[3:-3])[0], 200, atol=1)
    y = reference(curves, x)
    assert (reference(adapted, x) - y).std() < 0.01 * y.std()
    wide = adapt_grid(curves, x, margin=0.5).knots[:, 3:-3]
    np.testing.assert_allclose(np.ptp(wide, axis=1), 2 * np.ptp(x, axis=0))


def test_arrays_keep_their_kind_and_half_precision_keeps_its_knots_apart():
    half = jax.tree.map(lambda a: jax.device_put(a.astype("bfloat16")), random_curves(2, 3, 5))
    adapted = adapt_grid(half, RNG.normal(100, 1, (99, 2)), 50)
    assert isinstance(adapted.coef, jax.Array)
    assert (adapted.coef.dtype, adapted.knots.dtype) == ("bfloat16", "float32")


def test_bad_requests_are_refused():
    curves, x = random_curves(2, 3, 5), np.zeros((4, 2))
    for samples in (x[:0], x + np.nan, x[:, :1]):
        with pytest.raises(InputError):
            adapt_grid(curves, samples)
    for options in ({"grid_size": 0}, {"uniformity": 2}, {"margin": -1}):
        with pytest.raises(InputError, match=next(iter(options))):
            adapt_grid(curves, x, **options)
    with pytest.raises(InputError, match="below"):
        refine_grid(curves, 4)
