import functools
import pickle

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import check_estimator

from mammojax.errors import InputError
from mammojax.estimators import FlaxClassifier
from mammojax.training import checkpoints, trainer

X, Y = load_wine(return_X_y=True)


class Plain(nn.Module):
    n_classes: int
    widths: list | tuple = (16,)

    @nn.compact
    def __call__(self, x):
        for width in self.widths:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(self.n_classes)(x)


def regularised(x, dropout, norm):
    return nn.Dense(3)(dropout(nn.relu(norm(nn.Dense(16)(x)))))


class Train(nn.Module):
    @nn.compact
    def __call__(self, x, *, train):
        self.sow("losses", "size", x.sum())
        x = x + train * 0.1 * jax.random.normal(self.make_rng("noise"), x.shape)
        return regularised(x, nn.Dropout(0.3, deterministic=not train), nn.BatchNorm(not train))


class Deterministic(nn.Module):
    @nn.compact
    def __call__(self, x, deterministic=True):
        dropout, norm = nn.Dropout(0.3), nn.BatchNorm()
        return regularised(x, lambda x: dropout(x, deterministic), lambda x: norm(x, deterministic))


class Attribute(nn.Module):
    training: bool = False

    def setup(self):
        self.hidden, self.out = nn.Dense(16), nn.Dense(3)
        self.norm = nn.BatchNorm(not self.training)

    def __call__(self, x):
        return self.out(nn.relu(self.norm(self.hidden(x))))


class AlwaysTraining(nn.Module):
    @nn.compact
    def __call__(self, x):
        return regularised(x, nn.Dropout(0.3, deterministic=False), nn.BatchNorm(False))


class Net(nnx.Module):
    def __init__(self, n_features, n_classes, *, rngs):
        self.hidden = nnx.Linear(n_features, 16, rngs=rngs)
        self.norm = nnx.BatchNorm(16, rngs=rngs)
        self.drop = nnx.Dropout(0.3, rngs=rngs)
        self.out = nnx.Sequential(nnx.Linear(16, n_classes, use_bias=False, rngs=rngs))

    def __call__(self, x):
        return self.out(self.drop(nnx.relu(self.norm(self.hidden(x)))))


class NetWithArguments(Net):
    def __call__(self, x, training, rngs):
        x = self.norm(self.hidden(x), use_running_average=not training)
        return self.out(self.drop(nnx.relu(x), deterministic=not training, rngs=rngs))


MODULES = {
    "unhashable": Plain(3, [16, 8]),
    "train": Train(),
    "deterministic": Deterministic(),
    "attribute": Attribute(),
    "always training": AlwaysTraining(),
    "mode left open": nn.Sequential([nn.Dense(16), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(3)]),
    "nnx instance": Net(13, 3, rngs=nnx.Rngs(0)),
    "nnx class": Net,
    "nnx lambda": lambda rngs: Net(13, 3, rngs=rngs),
    "nnx partial": functools.partial(NetWithArguments, 13),
}


@pytest.mark.parametrize("name", MODULES)
def test_modules_as_users_write_them(name):
    model = FlaxClassifier(MODULES[name], learning_rate=0.01, random_state=0).fit(X[::2], Y[::2])
    assert model.score(X[1::2], Y[1::2]) > 0.88
    together = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X[170:171]), together[170:171], atol=1e-5)
    np.testing.assert_array_equal(clone(model).fit(X[::2], Y[::2]).predict_proba(X), together)
    statistics = {kind: own for kind, own in model.variables_.items() if kind != "params"}
    assert bool(statistics) == (name != "unhashable")
    assert all(not np.isin(leaf, (0, 1)).any() for leaf in jax.tree.leaves(statistics))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    checks = check_estimator(FlaxClassifier(Plain, epochs=20, learning_rate=0.02))
    assert {check["status"] for check in checks} <= {"passed", "skipped"}


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(1)(nn.BatchNorm(not train, momentum=0.9)(x))[:, 0]


@pytest.mark.parametrize(("batch_size", "tolerance"), [(None, 1e-3), (500, 1e-3), (32, 0.3)])
def test_padding_does_not_reach_batch_statistics(batch_size, tolerance):
    values = np.random.default_rng(0).normal(20, 1, (33, 2))
    options = {"standardise": False, "epochs": 150, "batch_size": batch_size, "random_state": 0}
    model = FlaxClassifier(Normalised(), **options).fit(values, np.arange(33) % 2)
    found = model.variables_["batch_stats"]["BatchNorm_0"]
    np.testing.assert_allclose(found["mean"], values.mean(axis=0), atol=tolerance)
    np.testing.assert_allclose(found["var"], values.var(axis=0), atol=tolerance)


class OnlyDropout(nnx.Module):
    def __init__(self, rngs):
        self.drop, self.out = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(13, 3, rngs=rngs)
        self.kept = nnx.BatchStat(jnp.zeros(13))

    def __call__(self, x):
        self.kept[...] += self.drop(jnp.ones(13)) > 0
        return self.out(x)


def test_dropout_draws_anew_at_each_step():
    model = FlaxClassifier(OnlyDropout, epochs=100, batch_size=None, random_state=0)
    kept = model.fit(X[::2], Y[::2]).variables_["state"]["kept"]
    assert kept.min() > 30 and kept.max() < 70


def test_each_fit_starts_from_an_instances_weights_and_leaves_them():
    for seed in range(2):
        module = Net(13, 3, rngs=nnx.Rngs(seed))
        before = np.array(module.hidden.kernel[...])
        still = FlaxClassifier(module, epochs=1, learning_rate=1e-9).fit(X, Y)
        np.testing.assert_allclose(still.trained_module().hidden.kernel[...], before, atol=1e-6)
    FlaxClassifier(module, epochs=1).fit(X, Y)
    np.testing.assert_array_equal(module.hidden.kernel[...], before)


@pytest.mark.parametrize("module", [Plain(3), Net])
def test_the_trained_module_gives_the_logits(module):
    model = FlaxClassifier(module, epochs=3, random_state=0).fit(X, Y)
    logits = model.trained_module()((X - X.mean(axis=0)) / X.std(axis=0))
    wanted = softmax(np.asarray(logits) / model.temperature_, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), wanted, atol=1e-5)


def test_a_model_from_a_lambda_can_be_stored():
    model = FlaxClassifier(lambda n_classes: Plain(n_classes), epochs=1).fit(X, Y)
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


class Convolution(nn.Module):
    adds_channel: bool = False

    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(4, (3, 3))(x[..., None] if self.adds_channel else x))
        return nn.Dense(2)(nn.max_pool(x, (4, 4), (4, 4)).reshape(len(x), -1))


def colour(rngs):
    convolution, out = nnx.Conv(3, 4, (3, 3), rngs=rngs), nnx.Linear(4, 2, rngs=rngs)
    return nnx.Sequential(convolution, nnx.relu, lambda x: x.max(axis=(1, 2)), out)


@pytest.mark.parametrize(
    ("module", "layout"),
    [
        (Convolution(), "one channel"),
        (Convolution(adds_channel=True), "as given"),
        (Plain(1), "flat"),
        (colour, "three channels"),
    ],
)
def test_images_come_in_the_layout_that_the_module_takes(module, layout):
    y = np.arange(80) % 2
    images = np.random.default_rng(0).uniform(0, 0.3, (80, 12, 8))
    images[y == 1, 4:8, 2:6] += 0.6
    model = FlaxClassifier(module, flip=True, learning_rate=0.02, random_state=0)
    assert model.fit(images[:60], y[:60]).layout_ == layout
    assert model.score(images[60:], y[60:]) == 1


@pytest.mark.parametrize("name", ["train", "nnx instance", "nnx lambda"])
def test_training_resumes_exactly(name, tmp_path, monkeypatch):
    model = FlaxClassifier(MODULES[name], epochs=6, random_state=0)
    steps, calls, stop = trainer._steps, [], None

    def counted(*arguments):
        if len(calls) == stop:
            raise KeyboardInterrupt
        calls.append(1)
        return steps(*arguments)

    monkeypatch.setattr(trainer, "_steps", counted)
    unbroken, total = clone(model).fit(X, Y).predict_proba(X), len(calls)
    calls.clear()
    with checkpoints(tmp_path, seconds=0):
        stop = 2
        with pytest.raises(KeyboardInterrupt):
            clone(model).fit(X, Y)
        stop = None
        np.testing.assert_array_equal(clone(model).fit(X, Y).predict_proba(X), unbroken)
    assert len(calls) == total


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Plain(2), r"Plain cannot classify .* shape \(7, 3\), but it returns \(7, 2\)"),
        (Net(5, 3, rngs=nnx.Rngs(0)), r"Net cannot classify samples of shape \(13,\)"),
        (lambda: 3, "no Flax module"),
        (lambda depth: Plain(3), "missing .* 'depth'"),
        (nn.Sequential([nn.relu]), "no parameters"),
    ],
)
def test_a_module_that_does_not_fit_the_data_is_refused(module, message):
    with pytest.raises(InputError, match=message):
        FlaxClassifier(module).fit(X, Y)
