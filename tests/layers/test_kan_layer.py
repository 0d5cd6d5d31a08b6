"""The KAN layer's values and derivatives, on every path."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from kan_cases import HIGH, LOW, quick_compilation, random_curves, reference, reference_edges  # noqa: F401

from mammojax.errors import InputError
from mammojax.layers import KANLayer, from_pykan, kan_forward, l1_penalty, to_linen
from mammojax.layers.kan import edge_sum, host
from mammojax.training.compilation import enable_x64

REFERENCES = Path(__file__).parents[1] / "references"


@pytest.fixture
def forward(method, monkeypatch):
    """`kan_forward`, held to one of the CPU's methods, or with None to that of other devices."""
    monkeypatch.setattr(edge_sum, "_SMALL", 0 if method else np.inf)
    monkeypatch.setattr(edge_sum, "_method", lambda *_: method)
    return kan_forward.__wrapped__


@pytest.mark.parametrize(
    ("order", "grid", "adapted", "outside", "method"),
    [
        (1, 4, False, "linear", None),
        (2, 4, False, "zero", "rows"),
        (3, 4, False, "constant", "columns"),
        (5, 32, False, "linear", "lookup"),
        (4, 32, False, "zero", "lookup"),
        (1, 21, True, "constant", "lookup"),
        (2, 4, True, "linear", "columns"),
        (3, 4, True, "constant", None),
        (3, 7, True, "zero", "lookup"),
    ],
)
def test_values_and_two_derivatives_match_scipy(order, grid, adapted, outside, forward):
    curves = random_curves(3, 2, grid, order, adapted, outside)
    x = np.random.default_rng(0).uniform(-4, 5, (40, 3))
    x[:2] = [[LOW, 0.5, HIGH], [HIGH - 1, -40, 40]]  # On knots, and far outside.

    def layer(row):
        return forward(curves, row)

    with enable_x64():
        functions = (layer, jax.jacrev(layer), jax.hessian(layer))
        values, slopes, curvatures = jax.jit(jax.vmap(lambda r: [f(r) for f in functions]))(x)
    found = [values, np.einsum("boi->bio", slopes), np.einsum("boii->bio", curvatures)]
    for derivative, result in enumerate(found):
        expected = reference_edges(curves, x, derivative)
        expected = expected if derivative else expected.sum(axis=1)
        np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-7)

    layers, (_, y) = host.activations(curves, x)
    np.testing.assert_allclose(y, values, atol=1e-9)
    np.testing.assert_allclose(host.edges(layers[0], 1, x[:, 1], True), found[1][:, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("batch", "shape"),
    [
        (50, (201, 3, 5, 3)),
        (7, (1, 4, 1, 0)),
        (7, (2, 4, 3, 0, True)),
        (9000, (1, 1, 3, 2)),
        (300, (7, 9, 200, 3)),
        (40, (67, 25, 30, 3)),
        (500, (2, 30, 30, 0, True)),
        (50, (5, 3, 100, 3, True, "zero")),
        (5, (2, 3, 4, 8)),
    ],
)
def test_float32_matches_scipy_on_every_path(batch, shape):
    curves = random_curves(*shape)
    x = np.random.default_rng(1).uniform(-2, 3, (batch, curves.in_features))
    layer, variables = to_linen(curves)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        y = jax.jit(layer.apply)(variables, x)
    np.testing.assert_allclose(y, reference(curves, x), atol=3e-4)


@pytest.mark.parametrize(("grid", "adapted", "method"), [(4, False, "rows"), (42, True, "lookup")])
def test_gradients_of_weights_and_inputs_in_both_modes(grid, adapted, forward):
    x = np.random.default_rng(2).uniform(-2, 3, (4, 2))
    curves = random_curves(2, 3, grid, adapted=adapted, outside="linear")

    def layer(x, weights):
        return forward(curves.replace(**weights), x)

    with enable_x64():
        weights = curves.arrays(["coef", "scale_spline", "scale_base"])
        check_grads(jax.jit(layer), (x, weights), order=1, eps=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-4), (jnp.bfloat16, 0.05)])
def test_a_large_layer_has_the_gradients_of_the_plain_product(dtype, tolerance, monkeypatch):
    curves = random_curves(67, 9, 30, adapted=True)
    x = np.random.default_rng(3).uniform(-2, 3, (90, 67)).astype(dtype)
    x[0, 0] = np.float32(HIGH)

    def gradients():
        def loss(curves, x):
            return jnp.square(kan_forward.__wrapped__(curves, x, dtype=dtype)).mean()

        return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1)))(curves, x))

    assert edge_sum._method(curves, len(x)) == "lookup"
    found = gradients()
    monkeypatch.setattr(edge_sum, "_SMALL", np.inf)
    for one, expected in zip(found, map(np.float32, gradients()), strict=True):
        assert np.abs(np.float32(one) - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("adapted", [False, True])
def test_a_spline_is_not_lost_outside_its_grid(adapted):
    curves = random_curves(2, 3, 6, adapted=adapted)
    layer, variables = to_linen(curves.replace(scale_base=np.zeros((2, 3))))
    assert layer.outside == KANLayer(1).outside
    x = np.array([[LOW, HIGH], [LOW - 0.01, HIGH + 0.01], [-1e6, 1e30]])
    y = jax.jit(layer.apply)(variables, x)
    assert np.abs(y[0]).max() > 0.5
    np.testing.assert_allclose(y, np.tile(y[0], (3, 1)), atol=1e-6)


@pytest.mark.parametrize(("grid", "adapted"), [(5, False), (50, False), (50, True)])
def test_memory_does_not_grow_as_batch_by_inputs_by_outputs(grid, adapted):
    batch, inputs, outputs = 1024, 128, 1024
    curves = random_curves(1, 1, grid, adapted=adapted)
    curves = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct((inputs, *a.shape[1:-1], outputs), np.float32), curves
    ).replace(knots=jax.ShapeDtypeStruct((inputs, grid + 7), np.float32) if adapted else None)

    def loss(curves, x):
        return jnp.square(kan_forward(curves, x)).sum() + l1_penalty(curves, x)

    x = jax.ShapeDtypeStruct((batch, inputs), np.float32)
    compiled = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(curves, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * batch * inputs * outputs / 2


@pytest.mark.parametrize("case", json.loads((REFERENCES / "pykan_layer.json").read_text()))
def test_matches_pykan_given_its_weights(case):
    layer = KANLayer(2, case["grid_size"], case["spline_order"], tuple(case["grid_range"]), "zero")
    params = {name: np.array(case[name]) for name in ("coef", "scale_spline", "scale_base")}

    @jax.jit
    def values_and_gradient(x):
        y, pullback = jax.vjp(lambda x: layer.apply({"params": params}, x), x)
        return y, pullback(jnp.ones_like(y))[0]

    y, gradient = values_and_gradient(np.array(case["x"]))
    np.testing.assert_allclose(y, case["y"], atol=1e-5)
    np.testing.assert_allclose(gradient, case["gradient"], atol=3e-5)


class SiLU:
    """As much of a pykan model as `from_pykan` reads, around recorded weights."""

    def __init__(self, state):
        def tensor(values, dtype=np.float32):
            return SimpleNamespace(cpu=lambda: np.array(values, dtype))

        self.state_dict = lambda: {name: tensor(values) for name, values in state.items()}
        self.act_fun = [SimpleNamespace(base_fun=self) for _ in range(2)]
        self.width, self.symbolic_enabled = [[3, 0], [3, 0], [2, 0]], True
        self.input_id = tensor([0, 1, 2], int)


def test_an_imported_pykan_model_with_adapted_knots_gives_its_outputs():
    case = json.loads((REFERENCES / "pykan_model.json").read_text())
    network = from_pykan(SiLU(case["state"]))
    assert np.ptp(np.diff(network[0].knots)) > 1 and not network[0].mask.all()
    model, variables = to_linen(network)
    y = jax.jit(model.apply)(variables, np.array(case["x"]))
    np.testing.assert_allclose(y, case["y"], atol=1e-5, rtol=5e-7)


@pytest.mark.parametrize("index", range(2))
def test_imported_multiplication_nodes_give_pykans_outputs(index):
    case = json.loads((REFERENCES / "pykan_products.json").read_text())[index]
    trained = SiLU(case["state"])
    trained.width, trained.mult_arity = case["width"], case["mult_arity"]
    model, variables = to_linen(from_pykan(trained))
    y = jax.jit(model.apply)(variables, np.array(case["x"]))
    np.testing.assert_allclose(y, case["y"], atol=1e-5, rtol=1e-5)


def test_what_cannot_be_imported_from_pykan_is_refused():
    state = json.loads((REFERENCES / "pykan_model.json").read_text())["state"]
    symbolic, other = SiLU(state | {"symbolic_fun.1.mask": [[1]]}), SiLU(state)
    other.act_fun[0].base_fun = abs
    for model, message in [(symbolic, "symbolic"), (other, "SiLU")]:
        with pytest.raises(InputError, match=message):
            from_pykan(model)


def test_importing_the_layers_loads_nothing_heavy():
    code = "import sys, mammojax.layers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"sklearn", "pandas", "matplotlib", "sympy", "scipy", "optax", "flax.nnx", "cv2"}
    assert not heavy & set(loaded)
