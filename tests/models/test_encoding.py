import collections
import copy
import functools
import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from flax import nnx
from sklearn.base import clone
from sklearn.utils import all_estimators

from mammojax.layers import KANLayer
from mammojax.models.encoding import Decoder, Encoder
from mammojax.models.stored_names import Trust


def reloaded(value, trust=()):
    encode = Encoder()
    tree = json.loads(json.dumps(encode(value), allow_nan=False))
    return Decoder(encode.arrays, Trust(Path("model"), trust))(tree)


@pytest.mark.parametrize(
    "value",
    [
        [1, 2.5, "nan", None, True, (float("inf"), float("nan")), b"\0a", 2**70, 1j],
        {0: 1, (1, "a"): {"dict": {"array": "0"}}, np.int64(3): frozenset([2])},
        [np.float32(0.1), np.float64("nan"), np.str_("a"), np.bool_(True), np.dtype("u2"), np.int8],
        [np.array([["a", 1], [None, (2,)]], object), np.array(3.0), np.zeros((0, 2), "f2,i4")],
        [np.ones(2, jnp.bfloat16), np.ma.array([1, 2], mask=[0, 1]), slice(1, None), range(3)],
        [collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1]), bytearray(b"a")],
        [np.log1p, functools.partial(np.mean, axis=1), jax.nn.gelu, jnp.tanh, jnp.float32],
    ],
)
def test_values_keep_their_type_and_content(value):
    assert repr(reloaded(value)) == repr(value)


def test_generators_sparse_matrices_and_shared_parts_are_kept():
    legacy, generator = np.random.RandomState(1), np.random.default_rng(2)
    found = reloaded([legacy, generator, legacy, scipy.sparse.eye(2).tocsr()])
    assert (found[0].random(), found[1].random()) == (legacy.random(), generator.random())
    assert found[0] is found[2]
    assert found[3].toarray().tolist() == [[1, 0], [0, 1]]


@pytest.mark.filterwarnings("ignore")
def test_every_classifier_of_scikit_learn_loads_unasked_with_equal_answers():
    X = np.random.default_rng(0).random((60, 4))
    y, tried = np.arange(60) % 3, 0
    for name, kind in all_estimators("classifier"):
        try:
            fitted = clone(kind()).fit(X, y)
        except (TypeError, AttributeError, ValueError):  # It needs members.
            continue
        method = "predict_proba" if hasattr(fitted, "predict_proba") else "predict"
        answers = (getattr(own, method)(X) for own in (reloaded(fitted), fitted))
        np.testing.assert_array_equal(*answers, err_msg=name)
        tried += 1
    assert tried > 30


def test_a_copy_of_a_jax_function_is_stored_as_the_original():
    functions = [jax.nn.relu, jax.nn.sigmoid, jax.nn.gelu, jnp.tanh, jnp.add, jnp.sum]
    found = reloaded(copy.deepcopy(functions))
    assert list(map(id, found)) == list(map(id, functions))


def test_networks_of_library_layers_load_unasked():
    x, init = jnp.arange(6.0).reshape(2, 3), nn.initializers.he_normal()
    linen = nn.Sequential([nn.Dense(4, kernel_init=init), nn.relu, nn.LayerNorm(), KANLayer(2)])
    variables = linen.init(jax.random.key(0), x)
    np.testing.assert_array_equal(reloaded(linen).apply(variables, x), linen.apply(variables, x))
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    network = nnx.Sequential(*layers, nnx.gelu)
    np.testing.assert_array_equal(reloaded(network)(x), network(x))
