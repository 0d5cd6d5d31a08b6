"""Time `KANLayer` beside pykan's and jaxKAN's layers: `python benchmarks/kan_layer.py`.

All three compute a cubic spline plus SiLU in float32, with no bias. The backward pass gives the
gradients of the weights and of the inputs. jaxKAN runs its efficient `SplineLayer` under plain
`jax.jit`, which is faster than `nnx.jit`.
"""

import statistics
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import torch
from common import print_header, print_row, print_setting, race, waiting
from flax import nnx
from jaxkan.layers.Spline import SplineLayer
from kan.KANLayer import KANLayer as PykanLayer

from mammojax.layers import KANLayer

# (batch, in, out, grid)
SHAPES = [
    (1, 30, 16, 5),
    (455, 30, 16, 5),
    (1000, 2, 5, 20),
    (64, 512, 32, 5),
    (256, 784, 64, 5),
    (1024, 256, 256, 5),
    (256, 256, 64, 50),
    (32, 16384, 8, 5),
]
PASSES = ("forward", "forward and backward")
Calls = tuple[Callable[[], object], Callable[[], object]]


def jax_calls(apply: Callable[..., jax.Array], *arguments: object) -> Calls:
    """Both passes of `apply(weights, x, *constants)`."""
    gradients = jax.value_and_grad(lambda *a: jnp.square(apply(*a)).sum(), argnums=(0, 1))
    return waiting(apply, *arguments), waiting(gradients, *arguments)


def ours(x: np.ndarray, outputs: int, grid: int) -> Calls:
    layer = KANLayer(outputs, grid_size=grid)
    return jax_calls(layer.apply, layer.init(jax.random.key(0), x), jnp.asarray(x))


def jaxkan(x: np.ndarray, outputs: int, grid: int) -> Calls:
    layer = SplineLayer(x.shape[1], outputs, k=3, G=grid, add_bias=False)
    graph, *states = nnx.split(layer, nnx.Param, ...)
    # Flat lists spare it the cost of walking NNX's state on every call.
    (weights, weights_tree), (rest, rest_tree) = map(jax.tree.flatten, states)

    def apply(weights: list[jax.Array], x: jax.Array, rest: list[jax.Array]) -> jax.Array:
        return nnx.merge(graph, weights_tree.unflatten(weights), rest_tree.unflatten(rest))(x)

    return jax_calls(apply, weights, jnp.asarray(x), rest)


def pykan(x: np.ndarray, outputs: int, grid: int) -> Calls:
    layer = PykanLayer(x.shape[1], outputs, num=grid, k=3)
    inputs = torch.tensor(x, requires_grad=True)
    leaves = [inputs, layer.coef, layer.scale_base, layer.scale_sp]
    forward = torch.inference_mode()(lambda: layer(inputs)[0])
    return forward, lambda: torch.autograd.grad(layer(inputs)[0].square().sum(), leaves)


def main() -> None:
    print_setting("jaxkan", "pykan", "torch")
    rng = np.random.default_rng(0)
    results: dict[str, dict[tuple[int, ...], dict[str, float]]] = {name: {} for name in PASSES}
    for shape in SHAPES:
        x = rng.uniform(-1, 1, shape[:2]).astype(np.float32)
        layers = {make.__name__: make(x, *shape[2:]) for make in (ours, jaxkan, pykan)}
        for index, name in enumerate(PASSES):
            results[name][shape] = race({who: calls[index] for who, calls in layers.items()})

    for name, by_shape in results.items():
        print_header(
            f"{name}: batch, in, out, grid", "mammojax ms", "jaxKAN ms", "pykan ms", "Ratio"
        )
        ratios = []
        for shape, seconds in by_shape.items():
            ratios.append(min(seconds["jaxkan"], seconds["pykan"]) / seconds["ours"])
            print_row(shape, *(f"{s * 1e3:.3f}" for s in seconds.values()), f"{ratios[-1]:.1f}")
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x\n")


if __name__ == "__main__":
    main()
