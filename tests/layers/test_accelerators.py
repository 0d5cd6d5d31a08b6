"""The layers' code for accelerators, as far as a CPU can check it. On a GPU, the kernels run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mammojax.layers import KANConv, KANLayer, RBFLayer, adapt_grids, kan_forward
from mammojax.layers.kan import edge_sum, fused, kernels
from mammojax.platforms import can_run_kernels, portable

LAYERS = {
    "kan": (KANLayer(5), (40,)),
    "adaptive": (KANLayer(5, adaptive=True), (3, 40)),
    "conv": (KANConv(4), (6, 6, 2)),
    "rbf": (RBFLayer(5), (3,)),
    "wide rbf": (RBFLayer(5), (40,)),
}


def exported(name, platform, batch="batch"):
    layer, shape = LAYERS[name]
    x = np.random.default_rng(0).normal(size=(7, *shape)).astype(np.float32)
    variables = jax.jit(layer.init)(jax.random.key(0), x)
    apply = jax.jit(lambda x: layer.apply(variables, x))
    spec = jax.ShapeDtypeStruct((*jax.export.symbolic_shape(batch), *shape), x.dtype)
    return jax.export.export(apply, platforms=[platform])(spec), apply, x


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_exports_with_a_symbolic_batch(name):
    platform = "cpu" if jax.default_backend() == "cpu" else jax.export.default_export_platform()
    export, apply, x = exported(name, platform)
    for rows in (x, x[:2]):
        np.testing.assert_allclose(export.call(rows), apply(rows), atol=1e-5)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", LAYERS)
def test_accelerators_get_full_float32_and_no_loop(name, platform):
    text = exported(name, platform, batch="512")[0].mlir_module()
    assert "stablehlo.while" not in text
    assert text.count("stablehlo.dot_general") == text.count("[HIGHEST, HIGHEST]")


def test_a_precision_that_the_user_sets_holds():
    x, layer = jnp.ones((2, 3)), KANLayer(2)
    variables = layer.init(jax.random.key(0), x)
    assert "HIGHEST" not in str(jax.make_jaxpr(layer.copy(precision="default").apply)(variables, x))
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in str(jax.make_jaxpr(layer.apply)(variables, x))


@pytest.mark.parametrize("inputs", [3, 40])
def test_narrow_and_distant_centres_are_exact_without_the_loop(inputs):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 1000, (6, inputs)).astype(np.float32)
    x = centres + rng.normal(0, 0.2, centres.shape).astype(np.float32)
    with portable():
        y = RBFLayer(6).apply({"params": {"centres": centres, "log_widths": jnp.zeros(6)}}, x)
    squared = np.square(x[:, None].astype(float) - centres).sum(axis=2)
    np.testing.assert_allclose(y, np.exp(-squared / 2), atol=1e-5)


def drawn(batch, inputs, outputs, **options):
    rng = np.random.default_rng(batch)
    x, layer = rng.normal(0, 0.8, (batch, inputs)).astype(np.float32), KANLayer(outputs, **options)
    variables = jax.jit(layer.init)(jax.random.key(0), x)
    variables = adapt_grids(layer, variables, x / 2) if layer.adaptive else variables
    curves = layer.bind(variables).curves()
    return curves.replace(coef=jnp.float32(rng.normal(size=curves.coef.shape))), jnp.asarray(x)


def plain(curves, x):
    base = jnp.matmul(curves.activation(x), curves.scale_base, precision="highest")
    return base + edge_sum._by_rows(curves, x, "highest")


def assert_same(transform, curves, x):
    ours, theirs = (jax.jit(transform(f))(curves, x) for f in (fused.by_kernels, plain))
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5 * np.abs(other).max())


def loss(f):
    return lambda curves, x: jnp.sin(f(curves, x)).sum()


@pytest.fixture
def runnable_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "INTERPRET", not can_run_kernels())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((150, 70, 67), {}),
        ((33, 13, 1), {"adaptive": True, "spline_order": 2, "grid_size": 3, "outside": "zero"}),
    ],
)
def test_the_kernels_give_the_plain_outputs_and_gradients(runnable_kernels, shape, options):
    def both(f):
        return lambda *arguments: (f(*arguments), jax.grad(loss(f), (0, 1))(*arguments))

    assert_same(both, *drawn(*shape, **options))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda curves, x: jax.jacfwd(f, 1)(curves, x),
        lambda f: jax.grad(lambda curves, x: jnp.square(jax.grad(loss(f), 1)(curves, x)).sum()),
        lambda f: lambda curves, x: jax.vmap(jax.grad(loss(f)), (None, 0))(curves, x[:, None]),
        lambda f: (
            lambda c, x: jax.grad(lambda x: jnp.sum(jax.jvp(lambda x: f(c, x), [x], [x])[1]))(x)
        ),
    ],
    ids=["forward mode", "second order", "each sample", "reverse over forward"],
)
def test_the_kernels_take_other_transformations(runnable_kernels, transform):
    assert_same(transform, *drawn(3, 2, 2))


@pytest.mark.filterwarnings("ignore:The Pallas Triton backend")
def test_a_large_layer_is_three_kernels_on_a_gpu_and_none_elsewhere(monkeypatch):
    monkeypatch.setattr(edge_sum, "can_run_kernels", lambda: True)
    curves, x = drawn(5, 64, 32)[0], jax.ShapeDtypeStruct((65536, 64), jnp.float32)
    card = jax.sharding.AbstractDevice("NVIDIA H100", num_cores=None, platform="cuda")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=card)):
        traced = jax.jit(jax.grad(loss(kan_forward), (0, 1))).trace(curves, x)
        gpu, tpu = (traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "tpu"))
    assert gpu.count("stablehlo.custom_call") == 3
    assert "custom_call" not in tpu
