import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small import quick

from mammojax import predict, run
from mammojax.features.frozen import FrozenBackbone
from mammojax.models.saving import load_model
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import expected_shapes, load_weights
from mammojax.networks.cnn import CNN
from mammojax.networks.transfer import Transfer, under_backbone

IMAGES = np.random.default_rng(0).random((4, 84, 84), np.float32)


def products(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            yield equation.invars[0].aval.dtype.name
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from products(inner)


@pytest.mark.parametrize("name", ["cnn", *BACKBONES])
def test_products_are_in_bfloat16_and_features_in_float32(name):
    mask = jnp.ones(4, bool)
    if name == "cnn":
        network = CNN(None, batch_norm=True, dtype="bfloat16")
        variables = jax.eval_shape(lambda: network.init(jax.random.key(0), IMAGES, mask, False))
    else:
        network = Transfer(BACKBONES[name].network, dtype="bfloat16")
        variables = under_backbone(expected_shapes(name))
    traced = jax.make_jaxpr(lambda own: network.apply(own, IMAGES, mask, False))(variables)
    dtypes = list(products(traced.jaxpr))
    # DINOv2 stretches its position embeddings with two products.
    assert dtypes.count("bfloat16") == len(dtypes) - 2 * (name == "dinov2") > 0
    assert traced.out_avals[0].dtype == np.float32


def test_frozen_features_stay_near_float32s(seeded_weights):
    weights = load_weights("resnet18", seeded_weights("resnet18"))
    full, half = (
        FrozenBackbone(BACKBONES["resnet18"].network, weights, dtype=dtype)(IMAGES)
        for dtype in ("float32", "bfloat16")
    )
    assert 1e-4 < np.linalg.norm(half - full) / np.linalg.norm(full) < 0.02


def test_the_config_key_reaches_a_network_inside_a_model(scans, tmp_path, no_report):
    config = quick("hybrid", "paper", only=["hybrid"])
    config.compute_dtype = "bfloat16"
    config.models.hybrid.network.update(epochs=30, learning_rate=0.01)
    results = run(config, scans, tmp_path)
    network = load_model(tmp_path / "models/hybrid").pipeline[-1].network_
    assert network._network(1).dtype == "bfloat16"
    assert {leaf.dtype.name for leaf in jax.tree.leaves(network.variables_)} == {"float32"}
    assert network.history_[-1]["loss"] < network.history_[0]["loss"]
    assert results.metrics["models"]["hybrid"]["auc"]["value"] > 0.9
    assert len(predict(tmp_path / "models/hybrid", scans)) == 48
