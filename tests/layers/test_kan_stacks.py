"""Grids inside scanned, vmapped and rematerialised stacks, beside the same layers one by one."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from kan_cases import quick_compilation  # noqa: F401

from mammojax.errors import InputError
from mammojax.layers import Curves, KANLayer, adapt_grid, adapt_grids, kan_forward, refine_grids
from mammojax.layers import nnx as twins

KEY, DEPTH = jax.random.key(0), 3
X = np.random.default_rng(0).normal(1, 2, size=(60, 2)).astype(np.float32)


class Block(nn.Module):
    grid_size: int = 4
    adaptive: bool = True

    @nn.compact
    def __call__(self, x, _=None):
        return x + KANLayer(2, self.grid_size, adaptive=self.adaptive, name="kan")(x), None


def scanned(block=Block, axis=0, **options):
    axes = {"variable_axes": {"params": axis, "grid": axis}, "split_rngs": {"params": True}}
    return nn.scan(block, length=DEPTH, **(axes | options))


def vmapped(block=Block, **options):
    axes = {"variable_axes": {"params": 0, "grid": 0}, "split_rngs": {"params": True}}
    return nn.vmap(block, in_axes=None, axis_size=DEPTH, **(axes | options))


def curves_of(variables):
    return Curves(**variables["params"]["kan"], **variables["grid"]["kan"])


def sliced(stack, number, axis=0):
    return jax.tree.map(lambda array: np.take(np.asarray(array), number, axis), stack)


def assert_same(found, expected):
    for name in ("coef", "knots", "scale_base"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=2e-4)


def assert_adapted_one_by_one(old, new, grid_size, chained=True, axis=0):
    x = X
    for number in range(DEPTH):
        layer = sliced(old, number, axis)
        assert_same(sliced(new, number, axis), adapt_grid(layer, x, grid_size))
        x = x + np.asarray(kan_forward(layer, x)) if chained else x


@pytest.mark.parametrize(
    ("stack", "options"),
    [
        (scanned(), {}),
        (scanned(nn.remat(Block)), {}),
        (nn.jit(scanned(axis=1)), {"axis": 1}),
        (vmapped(), {"chained": False}),
    ],
    ids=["scan", "scan of remat", "jit of scan on axis 1", "vmap"],
)
def test_a_linen_stack_adapts_as_its_layers_do(stack, options):
    variables = stack().init(KEY, X, None)
    for size in (4, 4, 7):  # The second call meets the caches of the first.
        adapted = adapt_grids(stack(size), variables, X, None)
        assert jax.tree.structure(adapted) == jax.tree.structure(variables)
        assert_adapted_one_by_one(curves_of(variables), curves_of(adapted), size, **options)


@pytest.mark.parametrize("adaptive", [True, False])
def test_refining_nested_stacks_keeps_their_outputs(adaptive):
    stack = vmapped(scanned())
    variables = stack(4, adaptive).init(KEY, X, None)
    refined = refine_grids(stack(8, adaptive), variables, X, None)
    assert refined["params"]["kan"]["coef"].shape == (DEPTH, DEPTH, 2, 11, 2)
    before = stack(4, adaptive).apply(variables, X, None)[0]
    np.testing.assert_allclose(stack(8, adaptive).apply(refined, X, None)[0], before, atol=1e-4)


def test_a_layer_that_is_mapped_over_samples_adapts_to_them_all():
    shared = {"variable_axes": {"params": None, "grid": None}, "split_rngs": {"params": False}}
    model = nn.vmap(Block, **shared)()
    variables = model.init(KEY, X)
    assert_same(curves_of(adapt_grids(model, variables, X)), adapt_grid(curves_of(variables), X))


def test_a_model_that_differentiates_its_layer_adapts():
    class Slope(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.grad(lambda own, x: own(x).sum(), KANLayer(2, adaptive=True, name="kan"), x)

    variables = Slope().init(KEY, X)
    assert_same(curves_of(adapt_grids(Slope(), variables, X)), adapt_grid(curves_of(variables), X))


def test_stacks_that_cannot_adapt_say_why():
    with pytest.raises(InputError, match="variable_axes"):
        scanned(variable_axes={"params": 0})().init(KEY, X, None)
    model = vmapped(variable_axes={"params": None, "grid": 0}, split_rngs={"params": False})()
    with pytest.raises(InputError, match="share their knots"):
        adapt_grids(model, model.init(KEY, X), X)


def in_turn(stack, x):
    step = nnx.remat(lambda x, layer: x + layer(x))
    return nnx.scan(step, in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)(x, stack)


def side_by_side(stack, x):
    return nnx.vmap(lambda layer: layer(x))(stack)


@pytest.mark.parametrize("call", [in_turn, nnx.jit(side_by_side)], ids=["scan", "vmap"])
def test_an_nnx_stack_adapts_and_refines_in_place(call):
    build = nnx.vmap(lambda key: twins.KANLayer(2, 2, 4, adaptive=True, rngs=nnx.Rngs(key)))
    stack = build(jax.random.split(KEY, DEPTH))
    old, names = stack.curves(), set(nnx.state(stack))
    twins.adapt_grids(stack, X, call=call, grid_size=6)
    assert_adapted_one_by_one(old, stack.curves(), 6, chained=call is in_turn)
    assert set(nnx.state(stack)) == names
    assert isinstance(stack.knots, twins.Grid) and isinstance(stack.coef, nnx.Param)

    before = call(stack, X)
    twins.refine_grids(stack, X, call=call, grid_size=12)
    assert stack.coef.shape == (DEPTH, 2, 15, 2)
    np.testing.assert_allclose(call(stack, X), before, atol=1e-4)


def test_adapting_an_nnx_model_leaves_its_other_state():
    rngs = nnx.Rngs(0)
    norm, kan = nnx.BatchNorm(2, rngs=rngs), twins.KANLayer(2, 1, adaptive=True, rngs=rngs)
    model = nnx.Sequential(norm, kan, twins.KANLayer(1, 1, rngs=rngs))
    twins.adapt_grids(model, X)
    np.testing.assert_allclose(kan.knots[:, 3], ((X - X.mean(0)) / X.std(0)).min(0), atol=1e-4)
    assert not jnp.any(norm.mean[...])
    with pytest.raises(InputError, match="adaptive=True"):
        twins.adapt_grids(model.layers[2], X[:, :1])
    with pytest.raises(InputError, match="Nothing to refine"):
        twins.refine_grids(model, X, grid_size=5)
