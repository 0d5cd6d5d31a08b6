"""The layers' code for accelerators, as far as a CPU can check it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mammojax.layers import KANConv, KANLayer, RBFLayer
from mammojax.platforms import portable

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
