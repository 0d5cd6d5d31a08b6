import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from pictures import texture, write
from scipy import ndimage, signal

from mammojax import run
from mammojax.commands.predict import predict
from mammojax.config import load_config
from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.estimators import CNNClassifier
from mammojax.models.inputs import ImageInput
from mammojax.models.recipe import Recipe
from mammojax.networks.cnn import ConvBlock
from mammojax.networks.convolution import convolve
from mammojax.networks.cpu.conv_pool import conv_pool
from mammojax.training import Augmentation

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("batch_norm", "count"), [(False, 8_482_369), (True, 8_482_369 + 448)])
def test_the_config_has_the_papers_parameter_count(batch_norm, count):
    entry = load_config("cnn").models.cnn.to_dict() | {"batch_norm": batch_norm}
    network, size = (
        Recipe.of("cnn", entry).build(0, on_images=True)[-1]._network(1),
        entry["image_size"],
    )
    init = lambda: network.init(jax.random.key(0), jnp.ones((1, size, size)), None, False)  # noqa: E731
    assert sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(init)["params"])) == count


@pytest.mark.parametrize("shape", [(8, 8, 12, 16), (3, 4, 8, 1), (2, 7, 5, 2)])
def test_conv_pool_matches_scipy(shape):
    x, kernel = RNG.normal(size=shape), RNG.normal(size=(3, 3, shape[-1], 4))
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    y = np.concatenate(
        [signal.correlate(padded, kernel[None, ..., o], "valid") for o in range(4)], -1
    )
    pooled = ndimage.maximum_filter(y, (1, 2, 2, 1))[:, 1::2, 1::2]
    found = jax.jit(conv_pool, static_argnums=2)(x, kernel, True)
    np.testing.assert_allclose(found.maximum, pooled, atol=3e-4)
    moments = np.stack([y.mean(axis=(1, 2)), (y**2).mean(axis=(1, 2))], axis=1)
    np.testing.assert_allclose(found.moments, moments, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("batch_norm", [False, True])
def test_block_matches_flax_in_values_gradients_and_statistics(batch_norm, channels):
    """Twelve rows go in three chunks. Seven are padding, which must count for nothing."""
    x, mask = RNG.normal(size=(12, 8, 12, channels)).astype(np.float32), np.arange(12) < 5
    block = ConvBlock(max(3, channels), 4, batch_norm)
    variables = jax.jit(block.init, static_argnums=3)(jax.random.key(0), x, mask, False)
    params = jax.tree.map(lambda p: RNG.normal(size=p.shape).astype("f4") / 4, variables["params"])
    if batch_norm:
        params["scale"] = np.float32([1.5, -0.7, 0.3, -2])

    def ours(params, x, train):
        y, state = block.apply(
            {**variables, "params": params}, x, mask, train, mutable="batch_stats"
        )
        return jnp.sin(y[:5]).sum(), jax.tree.leaves(state)

    def plain(params, x, train):
        conv = {"params": {key: params[key] for key in ("kernel", "bias")}}
        y, state = nn.Conv(4, (3, 3)).apply(conv, jnp.tile(x[:5], max(1, 3 // channels))), {}
        if batch_norm:
            norm = {"scale": params["scale"], "bias": params["offset"]}
            stats = {"mean": jnp.zeros(4), "var": jnp.ones(4)}
            y, state = nn.BatchNorm(not train, momentum=0.9).apply(
                {"params": norm, "batch_stats": stats}, y, mutable="batch_stats"
            )
        return jnp.sin(nn.max_pool(nn.relu(y), (2, 2), (2, 2))).sum(), jax.tree.leaves(state)

    for train in {False, batch_norm}:
        found, expected = (
            jax.jit(jax.value_and_grad(f, (0, 1), has_aux=True), static_argnums=2)(params, x, train)
            for f in (ours, plain)
        )
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


def test_winograd_convolution_matches_xla_in_values_and_gradients():
    x, kernel = (RNG.normal(size=s).astype("f4") for s in ((2, 7, 9, 32), (3, 3, 32, 5)))

    def xla(x, kernel):
        return jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )

    found, expected = (
        jax.jit(jax.value_and_grad(lambda *a, f=f: jnp.sin(f(*a) / 9).sum(), (0, 1)))(x, kernel)
        for f in (convolve, xla)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


@pytest.mark.parametrize(
    ("name", "maps", "count"),
    [
        ("mammogram_basic", (62, 62, 32), 896 + 62 * 62 * 32 + 1),
        ("mammogram_pooled", (31, 31, 32), 896 + 31 * 31 * 32 + 1),
        ("mammogram_dropout", (15, 15, 64), 896 + 18_496 + 15 * 15 * 64 + 1),
        ("mammogram_cnn", (7, 7, 64), 896 + 18_496 + 36_928 + 7 * 7 * 64 + 1),
        ("ultrasound_cnn", (4, 4, 512), 1_550_976 + 8193 * 256 + 257),
    ],
)
def test_kandes_networks_have_the_described_layers(name, maps, count):
    entry = load_config("papers/kande2025").models[name].to_dict()
    network = Recipe.of(name, entry).build(0, on_images=True)[-1]._network(1)
    arguments = jax.random.key(0), jnp.ones((1, 64, 64)), None, False
    assert (
        jax.eval_shape(lambda: network.init_with_output(*arguments, method="maps"))[0].shape[1:]
        == maps
    )
    params = jax.eval_shape(lambda: network.init(*arguments))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


def test_the_contrast_change_is_linear_clipped_and_cached_apart(scans):
    images = load_dataset(scans).inputs
    plain, changed = (ImageInput(32, None, contrast=c).of(images) for c in (None, (3, -0.5)))
    expected = np.clip(3 * np.asarray(plain) - 0.5, 0, 1)
    np.testing.assert_allclose(np.asarray(changed[[2, 5]]), expected[[2, 5]], atol=1e-6)
    before, after = (ImageInput(32, "hog", contrast=c).of(images) for c in (None, (3, -0.5)))
    assert not np.allclose(before, after)


def spots(augmentation):
    """Where a spot right of the centre lands, as complex numbers, and how bright it is."""
    y, x = np.indices((41, 41)) - 20
    image = 0.5 * np.exp(-((x - 12) ** 2 + y**2) / 4)
    images = np.asarray(jax.jit(augmentation)(jax.random.key(0), np.stack([image] * 200)))
    return (images * (x + 1j * y)).sum(axis=(1, 2)) / images.sum(axis=(1, 2)), images.max(
        axis=(1, 2)
    )


def test_each_augmentation_spans_its_range():
    def span(values):
        return values.min(), values.max()

    turned, _ = spots(Augmentation(rotation=20))
    assert span(np.angle(turned, deg=True)) == pytest.approx((-20, 20), abs=1)
    assert span(abs(turned)) == pytest.approx((12, 12), abs=0.05)
    assert span(spots(Augmentation(zoom=0.2))[0].real) == pytest.approx((9.6, 14.4), abs=0.15)
    assert (spots(Augmentation(flip=True))[0].real < 0).mean() == pytest.approx(0.5, abs=0.1)
    assert span(spots(Augmentation(intensity=0.1))[1]) == pytest.approx((0.45, 0.55), abs=0.005)


def test_classifier_learns_from_arrays_and_predicts_without_augmenting():
    y = np.arange(200) % 2
    X = RNG.random((200, 8, 8)) / 2
    X[y == 1, 3:5] += 0.5
    model = CNNClassifier(4, dense=8, batch_norm=True, learning_rate=0.01, random_state=0)
    assert model.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.95
    np.testing.assert_allclose(
        model.predict_proba(X[:9])[7:], model.predict_proba(X[7:9]), atol=1e-6
    )
    for wrong in (X * 255, X[:, :4], X[:, 0]):
        with pytest.raises(InputError, match="Expected"):
            model.predict(wrong)


def small_config():
    config = load_config("cnn")
    config.folds = 2
    config.models.cnn.update(image_size=16, filters=(4,), dense=16, learning_rate=0.01, epochs=60)
    return config


def test_from_twelve_bit_files_to_predictions_on_new_ones(tmp_path, save):
    def scan(seed):
        return texture(seed).astype(np.uint16) * (15 if seed % 2 else 3)

    for seed in range(24):
        write(tmp_path / f"data/{'malignant' if seed % 2 else 'benign'}/{seed}.png", scan(seed))
    results = run(small_config(), tmp_path / "data", tmp_path / "run")
    assert results.metrics["models"]["cnn"]["accuracy"]["value"] > 0.9

    model = tmp_path / "run/models/cnn"
    dark, _ = (write(tmp_path / f"new/{seed}.png", scan(seed)) for seed in (100, 101))
    both = predict(model, tmp_path / "new")
    assert both[["id", "predicted"]].to_numpy().tolist() == [
        ["100.png", "benign"],
        ["101.png", "malignant"],
    ]
    # Alone it would pass for a bright 10-bit image; the model remembers its 12 bits.
    pd.testing.assert_frame_equal(predict(model, dark), both[:1])
    assert predict(model, save("file\nnew/101.png\n"))["predicted"].item() == "malignant"
    with pytest.raises(InputError, match="takes images"):
        predict(model, "wdbc")
    with pytest.raises(InputError, match="16-bit images"):
        predict(model, write(tmp_path / "deep.png", scan(1) * 16))


def test_without_data_it_runs_on_the_phantom_and_says_so_everywhere(tmp_path):
    config = small_config()
    config.models.cnn.epochs = 1
    results = run(config, workdir=tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["data"]["synthetic"]
    assert "SYNTHETIC" in (tmp_path / "report.html").read_text()
    assert {"density", "view", "lesion_type"} <= set(results.predictions)
    assert results.predictions["id"].str.startswith("synthetic").all()
    assert set(predict(tmp_path / "models/cnn", "phantom")["trained_on"]) == {"synthetic data"}


def test_a_table_for_an_image_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds a table, but model 'cnn' takes images"):
        run("cnn", "wdbc", tmp_path)


@pytest.mark.parametrize(("class_weight", "share"), [(None, 0.125), ("balanced", 0.5)])
def test_blank_images_get_the_weighted_share_of_their_class(class_weight, share):
    X, y = np.zeros((32, 4, 4)), np.arange(32) < 4
    model = CNNClassifier(
        1,
        dense=None,
        epochs=200,
        learning_rate=0.1,
        class_weight=class_weight,
        dropout=0.0,
        random_state=0,
    )
    assert model.fit(X, y).predict_proba(X[:1])[0, 1] == pytest.approx(share, abs=0.02)
