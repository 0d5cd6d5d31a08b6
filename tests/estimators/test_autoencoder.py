import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from mammojax.config import load_config
from mammojax.estimators import EnhancedClassifier, StackedAutoencoder
from mammojax.models.recipe import Recipe, fit_by_group
from mammojax.networks.autoencoder import Autoencoder
from mammojax.networks.backbones import BACKBONES
from mammojax.networks.backbones.weights import expected_shapes

SMALL = StackedAutoencoder(16, 8, pretraining_epochs=60, epochs=60, batch_size=32, random_state=0)


def factors(count, features):
    """Four strong factors, a weak one that sets the class, and noise."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(count, 5))
    X = hidden * [3, 3, 3, 3, 0.7] @ rng.normal(size=(5, features))
    return X + rng.normal(size=X.shape) / 2, (hidden[:, 4] > 0).astype(int)


def test_the_config_fuses_the_papers_features_and_reduces_them_to_64():
    entry, image = load_config("autoencoder").models.fused_erf, jnp.ones((1, 100, 100, 1))
    assert entry.image_size == 100
    maps = {
        name: jax.eval_shape(BACKBONES[name].network.apply, expected_shapes(name), image).size
        for name in (*entry.image_features, "resnet50")
    }
    assert maps == {"vgg16": 4608, "resnet101": 32768, "resnet50": 32768}
    assert entry.encoder.code == 64


def test_the_decoder_is_the_encoder_transposed():
    x, network = np.random.default_rng(0).normal(size=(3, 9)).astype("f4"), Autoencoder((9, 4, 2))
    params = network.init(jax.random.key(0), x, None, False)
    first, second = (params["params"][f"layer{n}"]["kernel"] * g for n, g in ((0, 4 / 3), (1, 2)))
    code = expit((expit(x @ first) - 0.5) @ second) - 0.5
    rebuilt = (expit(code @ second.T) - 0.5) @ first.T
    np.testing.assert_allclose(network.apply(params, x, None, False), code, atol=1e-5)
    errors = network.apply(params, x, None, True)[:, 0]
    np.testing.assert_allclose(errors, np.square(rebuilt - x).sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize("features", [256, 900], ids=["directly", "in their span"])
def test_new_samples_are_mostly_rebuilt_and_keep_their_class(features):
    X, y = factors(400, features)
    encoder = clone(SMALL).fit(X[:200], y[:200])
    codes = encoder.transform(X)
    assert codes.shape == (400, 8) and codes.min() > 0 and codes.max() < 1
    assert LogisticRegression().fit(codes[:200], y[:200]).score(codes[200:], y[200:]) > 0.9

    new = encoder._scaled(X[200:].astype("f4"))
    errors = Autoencoder((features, 16, 8)).apply(encoder.variables_, new, None, True)[:, 0]
    assert errors.sum() < 0.2 * np.square(new).sum()


def test_pretraining_and_labels_each_change_the_codes():
    X, y = factors(200, 256)
    codes = clone(SMALL).fit_transform(X, y)
    assert not np.allclose(codes, clone(SMALL).fit_transform(X, 1 - y[::-1]), atol=0.01)
    unprepared = clone(SMALL).set_params(pretraining_epochs=0).fit(X, y)
    assert unprepared.history_[0]["loss"] > clone(SMALL).fit(X, y).history_[0]["loss"]


def test_models_share_an_encoder_only_on_the_same_samples(monkeypatch, tmp_path):
    X, y = factors(201, 256)
    fitted, original = [], StackedAutoencoder._train
    monkeypatch.setattr(StackedAutoencoder, "_train", lambda *a: fitted.append(1) or original(*a))
    encoder = {"estimator": "StackedAutoencoder", "hidden": 16, "code": 8, "batch_size": 32}
    for kind, rows in (("GaussianNB", slice(200)), ("LogisticRegression", slice(200))):
        model = Recipe.of("m", {"estimator": kind, "encoder": encoder}).build(0, True, tmp_path)
        assert fit_by_group(model, X[rows], y[rows], np.arange(200)).memory is None
    assert len(fitted) == 1
    fit_by_group(model, X[1:], y[1:], np.arange(200))
    assert len(fitted) == 2


PLAIN = [
    RandomForestClassifier(20, random_state=0),
    DecisionTreeClassifier(criterion="entropy", random_state=0),
    LogisticRegression(C=0.05),
]
X, Y = make_classification(
    600,
    30,
    n_informative=3,
    n_redundant=0,
    n_clusters_per_class=1,
    flip_y=0.1,
    shuffle=False,
    random_state=0,
)


@pytest.mark.parametrize("reading", ["features", "samples"])
@pytest.mark.parametrize("plain", PLAIN, ids=["forest", "tree", "logistic"])
def test_the_weights_change_the_fitted_model(plain, reading, monkeypatch):
    model = EnhancedClassifier(plain, reading, random_state=0)
    enhanced = clone(model).fit(X[::2], Y[::2])
    monkeypatch.setattr(
        EnhancedClassifier, "_network_weights", lambda *_: np.ones_like(enhanced.weights_)
    )
    for twin in (clone(plain), model):  # Without any weights, and with equal ones.
        change = enhanced.predict_proba(X[1::2]) - twin.fit(X[::2], Y[::2]).predict_proba(X[1::2])
        assert np.abs(change).mean() > 0.01


def test_weights_favour_informative_features_and_hard_samples():
    model = EnhancedClassifier(PLAIN[0], random_state=0).fit(X, Y)
    assert model.weights_.argmax() < 3
    splits = np.concatenate([t.tree_.feature for t in model.classifier_.estimators_])
    plain = np.concatenate([t.tree_.feature for t in clone(PLAIN[0]).fit(X, Y).estimators_])
    assert np.mean(model.columns_[splits[splits >= 0]] < 3) > np.mean(plain[plain >= 0] < 3)

    weights = EnhancedClassifier(PLAIN[2], "samples", random_state=0).fit(X, Y).weights_
    wrong = clone(PLAIN[2]).fit(X, Y).predict(X) != Y
    assert weights.mean() == pytest.approx(1)
    assert weights[wrong].mean() > 1.5 * weights[~wrong].mean()


def test_enhanced_classifier_follows_scikit_learns_rules():
    check_estimator(EnhancedClassifier(PLAIN[1], random_state=0), on_skip=None)


def test_full_training_takes_other_steps_and_keeps_the_classes_too():
    X, y = factors(400, 900)
    span, full = (
        clone(SMALL).set_params(in_span=own).fit(X[:200], y[:200]) for own in (True, False)
    )
    assert span.history_ != full.history_
    head = LogisticRegression().fit(full.transform(X[:200]), y[:200])
    assert head.score(full.transform(X[200:]), y[200:]) > 0.8
