import json
import os
import shutil
from pathlib import Path

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references.make_timm import images
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from mammojax import run
from mammojax.commands.predict import predict
from mammojax.config import load_config
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.estimators import CNNClassifier, FineTunedClassifier, HybridClassifier
from mammojax.features.frozen import FrozenBackbone
from mammojax.models.recipe import Recipe
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.base import DERIVED
from mammojax.networks.backbones.weights import expected_shapes, load_weights
from mammojax.training.compilation import jit_with_effort

TIMM = json.loads((Path(__file__).parents[1] / "references/timm.json").read_text())
# timm's published counts, less the classifier and VGG's two dense layers.
PARAMETERS = {
    "resnet18": 11_176_512,
    "resnet50": 23_508_032,
    "resnet101": 42_500_160,
    "vgg16": 14_714_688,
    "vgg19": 20_024_384,
    "densenet121": 6_953_856,
    "inception_v3": 21_785_568,
    "efficientnet_b0": 4_007_548,
    "dinov2": 22_056_576 - 384,  # Less the token that masks patches in pretraining.
}


def count(shapes):
    return sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))


@pytest.mark.parametrize("name", BACKBONES)
def test_backbone_matches_timm(name, seeded_weights):
    assert count(expected_shapes(name)) == PARAMETERS[name]
    network = BACKBONES[name].network
    apply = jit_with_effort(0)(lambda *arguments: network.apply(*arguments, mutable=DERIVED)[0])
    files = {"seeded": seeded_weights(name)}
    if name in TIMM["pretrained"] and os.environ.get("MAMMOJAX_TEST_HUB"):
        files["pretrained"] = None
    for kind, path in files.items():
        features, expected = np.asarray(apply(load_weights(name, path), images())), TIMM[kind][name]
        assert list(features.shape) == expected["shape"]
        error = np.abs(features.ravel()[expected["places"]] - expected["values"]).max()
        print(f"{name}, {kind}: {error / max(expected['values']):.1e}")
        assert error <= 1e-4 * max(expected["values"])


def test_frozen_features_of_grey_images_are_those_of_three_equal_channels(seeded_weights):
    weights = load_weights("resnet18", seeded_weights("resnet18"))
    grey = np.random.default_rng(0).random((37, 60, 60), np.float32)
    trainable = jit_with_effort(0)(BACKBONES["resnet18"].network.apply)
    expected = np.asarray(trainable(weights, np.stack([grey] * 3, axis=-1))).reshape(37, -1)
    frozen = FrozenBackbone(BACKBONES["resnet18"].network, weights, pooled=False)
    for rows in (slice(1), slice(None)):
        np.testing.assert_allclose(frozen(grey[rows]), expected[rows], atol=1e-4 * expected.max())


def test_missing_or_wrong_weights_are_an_error(seeded_weights, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match="could not be fetched"):
        load_weights("resnet18")
    with pytest.raises(InputError, match="not timm's resnet50"):
        load_weights("resnet50", seeded_weights("resnet18"))
    with pytest.raises(InputError, match="not a readable"):
        load_weights("resnet18", tmp_path / "absent.safetensors")


def test_frozen_features_are_cached_exported_and_saved_with_the_model(
    seeded_weights, scans, tmp_path, cli, monkeypatch
):
    weights = shutil.copy(seeded_weights("resnet18"), tmp_path)
    config = load_config("transfer")
    config.protocol = "paper"
    config.models.resnet18.update(image_size=32, image_weights=weights)
    tested = run(config, scans, tmp_path / "run", only=["resnet18"]).predictions

    out, key = tmp_path / "features.npz", "--config.models.resnet18"
    with monkeypatch.context() as patch:
        patch.setattr(FrozenBackbone, "__call__", None)  # All must come from the cache.
        changes = (f"{key}.image_size=32", f"{key}.image_weights={weights}")
        assert cli("features", f"--data={scans}", f"--out={out}", *changes)[0] == 0
    exported, original = load_dataset(out), load_dataset(scans)
    assert np.load(out)["features"].shape == (48, 512)
    for column in ("ids", "labels", "groups", "patients"):
        assert getattr(exported, column).tolist() == getattr(original, column).tolist()
    results = run("classical", out, tmp_path / "again", only=["logistic_regression"])
    assert results.metrics["models"]["logistic_regression"]["auc"]["value"] > 0.95
    assert len(predict(tmp_path / "again/models/logistic_regression", out)) == 48

    Path(weights).unlink()
    monkeypatch.setenv("MAMMOJAX_CACHE", str(tmp_path / "empty"))
    again = predict(tmp_path / "run/models/resnet18", scans).set_index("id").loc[tested["id"]]
    np.testing.assert_allclose(again["p_malignant"], tested["p_malignant"], atol=1e-5)


def stripes(count, size):
    y = np.arange(count) % 2
    X = np.random.default_rng(0).random((count, size, size)) / 2
    X[y == 1, ::4] += 0.5
    return X, y


def test_fine_tuning_starts_from_the_weights_and_moves_them(seeded_weights):
    X, y = stripes(24, 32)
    path = str(seeded_weights("resnet18"))
    model = FineTunedClassifier(
        weights=path, epochs=6, batch_size=4, learning_rate=1e-4, random_state=0
    )
    assert roc_auc_score(y[16:], model.fit(X[:16], y[:16]).predict_proba(X[16:])[:, 1]) == 1
    before = load_weights("resnet18", path)["params"]["conv1.weight"]
    assert 0 < np.abs(model.variables_["params"]["backbone"]["conv1.weight"] - before).max() < 0.01


def test_the_hybrid_has_the_papers_parameter_count():
    entry = load_config("hybrid").models.hybrid.to_dict()
    network = Recipe.of("hybrid", entry).build(0, on_images=True)[-1].network._network(1)
    x = jnp.ones((1, entry["image_size"], entry["image_size"]))
    assert (
        count(jax.eval_shape(lambda: network.init(jax.random.key(0), x, None, False))) == 35_109_377
    )


def test_vote_weights_come_from_samples_that_no_member_trained_on():
    """On random labels, a forest is perfect on its training samples, and useless on others."""
    X, y = stripes(300, 8)
    y = np.random.default_rng(1).permutation(y)
    network = CNNClassifier(4, dense=32, epochs=1, random_state=0)
    heads = {
        "memoriser": RandomForestClassifier(1, bootstrap=False, random_state=0),
        "nb": GaussianNB(),
    }
    model = HybridClassifier(network, heads, random_state=0).fit(X, y, groups=np.arange(300) // 2)
    assert model.vote_weights_.sum() == pytest.approx(1)
    assert model.vote_weights_[1] <= 0.3
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    own = model.network_.proba_of_embedding(model.network_.embed(X))
    np.testing.assert_allclose(own, model.network_.predict_proba(X), atol=1e-5)
