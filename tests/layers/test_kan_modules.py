"""Every layer, in Linen and in NNX, under dtypes and transformations."""

import inspect
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx, serialization
from flax.errors import ScopeParamShapeError
from kan_cases import quick_compilation, random_curves, reference  # noqa: F401

from mammojax import layers
from mammojax.errors import InputError
from mammojax.layers import KANConv, KANLayer, adapt_grids, kan_forward, refine_grids, to_linen
from mammojax.layers import nnx as twins
from mammojax.training.compilation import enable_x64

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
KINDS = {
    "uniform": ("KANLayer", {}),
    "adaptive": ("KANLayer", {"grid_size": 40, "adaptive": True, "use_bias": True}),
    "conv": ("KANConv", {"kernel_size": (2,), "spline_order": 2, "outside": "linear"}),
    "rbf": ("RBFLayer", {"normalise": True}),
}


def twin(kind, **options):
    """The NNX layer, and the Linen layer with the same variables."""
    name, own = KINDS[kind]
    module = getattr(twins, name)(3, 3, **own, **options, rngs=nnx.Rngs(0))
    variables = {
        "params": nnx.to_pure_dict(nnx.state(module, nnx.Param)),
        "grid": nnx.to_pure_dict(nnx.state(module, twins.Grid)),
    }
    return module, getattr(layers, name)(3, **own, **options), variables


@pytest.mark.parametrize("kind", KINDS)
def test_twins_agree_under_jit_vmap_scan_grad_jvp_and_hessian(kind):
    module, layer, variables = twin(kind)

    @jax.jit
    def results(module, x):
        def linen(x):
            return layer.apply(variables, x)

        def total(x):
            return jnp.square(module(x)).sum()

        slope, curvature = jax.jvp(jax.grad(total), (x,), (x,))
        return [
            (module(x), linen(x)),
            (jax.vmap(module)(x), linen(x)),
            (jax.lax.scan(lambda _, row: (None, linen(row)), None, x)[1], linen(x)),
            (jax.jvp(total, (x,), (x,))[1], jnp.vdot(slope, x)),
            (jnp.tensordot(jax.hessian(total)(x), x, 3), curvature),
        ]

    for found, expected in results(module, X):
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_dtypes_follow_flax(kind):
    name, own = KINDS[kind]
    cases = [
        (None, jnp.float32, jnp.bfloat16, jnp.float32),
        (None, jnp.bfloat16, jnp.bfloat16, jnp.bfloat16),
        (jnp.bfloat16, jnp.float32, jnp.float32, jnp.bfloat16),
        (None, jnp.float64, jnp.float32, jnp.float64),
        (None, jnp.float32, jnp.int32, jnp.float32),
    ]
    for dtype, param_dtype, given, expected in cases:
        options = own | {"dtype": dtype, "param_dtype": param_dtype}

        def both(x, options=options):
            module = getattr(twins, name)(3, 3, **options, rngs=nnx.Rngs(0))
            y, variables = getattr(layers, name)(3, **options).init_with_output(KEY, x)
            return [y, module(x)], [variables["params"], nnx.state(module, nnx.Param)]

        with enable_x64():
            outputs, params = jax.eval_shape(both, jax.ShapeDtypeStruct(X.shape, given))
        assert {y.dtype for y in outputs} == {jnp.dtype(expected)}
        assert {leaf.dtype for leaf in jax.tree.leaves(params)} == {jnp.dtype(param_dtype)}

    _, layer, variables = twin(kind)
    y, half = jax.jit(
        lambda x: [layer.clone(dtype=d).apply(variables, x) for d in (None, jnp.bfloat16)]
    )(X)
    np.testing.assert_allclose(np.float32(half), y, atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_any_batch_dimensions_but_only_the_right_width(kind):
    module, layer, variables = twin(kind)
    for shape in [(4, 3), (0, 4, 3), (2, 1, 5, 4, 3), *([(3,)] if kind != "conv" else [])]:
        assert jax.eval_shape(module, np.zeros(shape, np.float32)).shape == shape
    for shape in [(4, 1), (3, 6), ()]:
        with pytest.raises(ValueError):
            jax.eval_shape(module, np.zeros(shape, np.float32))
        with pytest.raises((ValueError, ScopeParamShapeError)):
            jax.eval_shape(layer.apply, variables, np.zeros(shape, np.float32))


def test_nan_stays_in_its_own_row():
    x = np.zeros((40, 2), np.float32)
    x[0, 0] = np.nan
    both = [random_curves(2, 3, *grid) for grid in [(4,), (90,), (90, 3, True)]]
    for y in jax.jit(lambda x: [kan_forward(curves, x) for curves in both])(x):
        assert np.isnan(y[0]).all() and np.isfinite(y[1:]).all()


def test_bad_options_and_shapes_are_refused():
    bad = [{"grid_size": 0}, {"spline_order": -1}, {"grid_range": (1.0, 1.0)}, {"outside": "wrap"}]
    for options in bad:
        with pytest.raises(InputError, match=next(iter(options))):
            KANLayer(4, **options).init(KEY, X)
        with pytest.raises(InputError, match=next(iter(options))):
            twins.KANLayer(3, 4, **options, rngs=nnx.Rngs(0))
    for name in ("scale_base", "bias", "knots", "mask"):
        with pytest.raises(InputError, match=name):
            kan_forward(random_curves(3, 2, 5).replace(**{name: np.ones(1)}), X)
    with pytest.raises(InputError, match="strides"):
        KANConv(4, kernel_size=(3,), strides=(1, 1)).init(KEY, X)


@pytest.mark.parametrize(("strides", "padding"), [(1, "SAME"), ((2, 1), "VALID"), (2, 1)])
def test_convolution_is_flax_conv_where_the_curves_are_straight(strides, padding):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 6, 5, 3)), rng.normal(size=(3, 2, 3, 4))
    window = {"kernel_size": (3, 2), "strides": strides, "padding": padding}
    ones = np.ones((18, 4))
    params = {"coef": kernel.reshape(18, 1, 4) * [[-1], [1]], "scale_spline": ones}
    layer = KANConv(4, grid_size=1, spline_order=1, outside="linear", **window)
    found = jax.jit(layer.apply)({"params": params | {"scale_base": 0 * ones}}, x)
    expected = nn.Conv(4, use_bias=False, **window).apply({"params": {"kernel": kernel}}, x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_knots_are_in_checkpoints_and_cannot_be_left_behind():
    def network(grid, adaptive=True):
        first = KANConv(2, grid, kernel_size=(2,), adaptive=adaptive)
        return nn.Sequential([first, nn.LayerNorm(), KANLayer(1, grid, adaptive=adaptive)])

    start = jax.jit(network(3).init)(KEY, X)
    adapted = adapt_grids(network(3), start, X)
    refined = refine_grids(network(7), adapted, X)
    template = jax.eval_shape(network(7).init, KEY, X)
    restored = serialization.from_bytes(template, serialization.to_bytes(refined))
    assert not np.allclose(*(v["grid"]["layers_0"]["knots"] for v in (start, adapted)))
    y = jax.jit(network(7).apply)(restored, X)
    np.testing.assert_allclose(y, jax.jit(network(3).apply)(adapted, X), atol=1e-4)

    for model, variables, message in [
        (network(7), {"params": restored["params"]}, "knots are missing"),
        (network(7, adaptive=False), restored, "adaptive=True"),
    ]:
        with pytest.raises(InputError, match=message):
            jax.eval_shape(model.apply, variables, X)
    with pytest.raises(InputError, match="adaptive=True"):
        adapt_grids(network(3, adaptive=False), {"params": start["params"]}, X)
    with pytest.raises(InputError, match="larger grid_size"):
        refine_grids(network(3), start, X)


def test_nnx_state_carries_the_knots_and_optimisers_leave_them():
    module, fresh = (twins.KANLayer(3, 2, g, adaptive=True, rngs=nnx.Rngs(g)) for g in (4, 8))
    module.adapt_grid(X)
    before = reference(module.curves(), X[0])
    module.refine_grid(8)
    nnx.update(fresh, nnx.state(module))
    np.testing.assert_allclose(reference(fresh.curves(), X[0]), before, atol=1e-5)
    assert set(nnx.state(fresh, nnx.Param)) == {"coef", "scale_spline", "scale_base"}
    with pytest.raises(InputError, match="adaptive=True"):
        twins.KANLayer(3, 2, 4, rngs=nnx.Rngs(0)).adapt_grid(X)


def test_curves_become_modules_of_either_kind():
    mask, bias = np.array([[1.0], [0.0]]), np.array([0.5])
    last = random_curves(2, 1, 3, adapted=True).replace(mask=mask, bias=bias)
    network = [random_curves(3, 2, 4, outside="linear"), last]
    model, variables = to_linen(network)
    found = jax.jit(lambda m, x: [m(x), model.apply(variables, x)])(twins.to_nnx(network), X[0])
    np.testing.assert_allclose(found, [reference(network, X[0])] * 2, atol=1e-4)


def test_global_random_states_are_left_alone():
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    module = twin("adaptive")[0]
    module.adapt_grid(X, 5)
    layers.fit_formulas(layers.prune(module.curves(), X, 0.2), X, functions=["x"])
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


SHARDED = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
from mammojax.layers import KANLayer, RBFLayer

x = np.random.default_rng(0).normal(size=(16, 4)).astype("f")
mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("batch", "model"))
for layer in KANLayer(4), KANLayer(4, 60, adaptive=True), RBFLayer(4):
    variables = jax.tree.map(lambda a: np.sin(np.arange(a.size, dtype="f")).reshape(a.shape),
                             jax.eval_shape(layer.init, jax.random.key(0), x))
    if "grid" in variables:
        variables["grid"]["knots"].sort()
    step = jax.jit(jax.value_and_grad(lambda v, x: (layer.apply(v, x) ** 2).sum(), (0, 1)))
    def by_output(a):
        last = "model" if a.shape[-1] == 4 else None
        return jax.device_put(a, NamedSharding(mesh, P(*[None] * (a.ndim - 1), last)))
    rows = jax.device_put(x, NamedSharding(mesh, P("batch")))
    found, expected = step(jax.tree.map(by_output, variables), rows), step(variables, x)
    assert len(found[1][1].sharding.device_set) == 4
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-4), found, expected)
"""


def test_sharded_batches_and_weights_give_the_same_gradients():
    settings = {"NUM_CPU_DEVICES": "4", "PLATFORMS": "cpu", "DISABLE_MOST_OPTIMIZATIONS": "1"}
    environment = os.environ | {f"JAX_{name}": value for name, value in settings.items()}
    subprocess.run([sys.executable, "-c", SHARDED], env=environment, check=True)


def test_the_reference_names_everything_with_its_arguments():
    page = (Path(__file__).parents[2] / "docs/layers-reference.md").read_text(encoding="utf-8")
    for name in layers.__all__:
        item = getattr(layers, name)
        if inspect.isclass(item):
            assert f"`{name}" in page
        else:
            written = re.sub(r"=[^,]*|\*", "", re.search(rf"\| `{name}\((.*?)\)`", page)[1])
            assert re.findall(r"\w+", written) == list(inspect.signature(item).parameters)
