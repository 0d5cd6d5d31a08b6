"""Time `KANLayer` beside pykan's and jaxKAN's layers: `python benchmarks/kan_layer.py`.

All three compute a cubic spline plus SiLU in float32, with no bias. The backward pass gives the
gradients of the weights and of the inputs. jaxKAN runs its efficient `SplineLayer` under plain
`jax.jit`, which is faster than `nnx.jit`. Both peers support non-uniform knots, so the `adaptive`
layer is the like-for-like one; `uniform` is the default layer. A ratio is to the fastest peer,
pykan under `torch.compile` included.

The floor is the bare product of (batch, in x splines) and (in x splines, out), with both of its
gradients in the backward pass. Compilation includes tracing. Memory is the peak of one call beyond
its arguments: XLA's plan for JAX, and the profiler's record for PyTorch.

Eight fixed shapes are followed by eight drawn with `--seed`, each size log-uniformly.
`--no-compiled` skips `torch.compile`, which needs a C++ compiler and some minutes.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from common import (
    has,
    print_header,
    print_row,
    print_setting,
    race,
    ratio,
    torch_device,
    torch_waiting,
)
from flax import nnx

from mammojax.layers import KANLayer, adapt_grids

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
SMALLEST, LARGEST = (1, 2, 1, 3), (4096, 2048, 256, 100)
PASSES = ("Forward", "Forward and backward")


class Pass(NamedTuple):
    call: Callable[[], object]
    compilation: float
    megabytes: float


def random_shapes(seed: int) -> list[tuple[int, ...]]:
    """Eight shapes, leaving out those for which pykan would need many gigabytes."""
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < 8:
        shape = np.exp(rng.uniform(np.log(SMALLEST), np.log(LARGEST))).round().astype(int).tolist()
        if shape[0] * shape[1] * max(shape[2:]) <= 2**25:
            shapes.append(tuple(shape))
    return shapes


def jax_passes(apply: Callable[..., jax.Array], *arguments: object) -> list[Pass]:
    """Both passes of `apply(weights, x, *constants)`."""
    arguments = jax.device_put(arguments)

    def prepared(function: Callable) -> Pass:
        start, jitted = time.perf_counter(), jax.jit(function)
        plan = jitted.lower(*arguments).compile().memory_analysis()
        size = (plan.temp_size_in_bytes + plan.output_size_in_bytes) / 1e6
        return Pass(
            lambda: jax.block_until_ready(jitted(*arguments)), time.perf_counter() - start, size
        )

    gradients = jax.value_and_grad(lambda *a: jnp.square(apply(*a)).sum(), argnums=(0, 1))
    return [prepared(apply), prepared(gradients)]


def uniform(x: np.ndarray, outputs: int, grid: int) -> list[Pass]:
    layer = KANLayer(outputs, grid_size=grid)
    return jax_passes(layer.apply, jax.jit(layer.init)(jax.random.key(0), x), x)


def adaptive(x: np.ndarray, outputs: int, grid: int) -> list[Pass]:
    layer = KANLayer(outputs, grid_size=grid, adaptive=True)
    samples = np.random.default_rng(0).uniform(-1, 1, (50, x.shape[1])).astype(np.float32)
    variables = adapt_grids(layer, jax.jit(layer.init)(jax.random.key(0), x), samples)

    def apply(params: dict, x: jax.Array, grid: dict) -> jax.Array:
        return layer.apply({"params": params, "grid": grid}, x)

    return jax_passes(apply, variables["params"], x, variables["grid"])


def floor(x: np.ndarray, outputs: int, grid: int) -> list[Pass]:
    rows = np.tile(x, grid + 3)
    return jax_passes(jnp.matmul, rows, np.ones((rows.shape[1], outputs), np.float32))


def jaxkan(x: np.ndarray, outputs: int, grid: int) -> list[Pass]:
    from jaxkan.layers.Spline import SplineLayer

    layer = SplineLayer(x.shape[1], outputs, k=3, G=grid, add_bias=False)
    graph, *states = nnx.split(layer, nnx.Param, ...)
    # Flat lists spare it the cost of walking NNX's state on every call.
    (weights, weights_tree), (rest, rest_tree) = map(jax.tree.flatten, states)

    def apply(weights: list[jax.Array], x: jax.Array, rest: list[jax.Array]) -> jax.Array:
        return nnx.merge(graph, weights_tree.unflatten(weights), rest_tree.unflatten(rest))(x)

    return jax_passes(apply, weights, x, rest)


def pykan(x: np.ndarray, outputs: int, grid: int, compiled: bool = False) -> list[Pass]:
    import torch
    from kan.KANLayer import KANLayer as PykanLayer

    layer = PykanLayer(x.shape[1], 1, num=grid, k=3)
    # Its own initialisation solves a least-squares problem for every edge, which is slow.
    layer.out_dim, layer.coef.data = outputs, torch.rand(x.shape[1], outputs, grid + 3) - 0.5
    for edges in (layer.scale_base, layer.scale_sp, layer.mask):
        edges.data = edges.data.repeat(1, outputs)
    layer.to(torch_device())
    inputs = torch.tensor(x, requires_grad=True, device=torch_device())
    leaves = [inputs, layer.coef, layer.scale_base, layer.scale_sp]

    def apply(x: torch.Tensor) -> torch.Tensor:
        return layer(x)[0]

    torch.compiler.reset()
    apply = torch.compile(apply, dynamic=False) if compiled else apply

    def prepared(call: Callable[[], object]) -> Pass:
        start, call = time.perf_counter(), torch_waiting(call)
        call()
        seconds = time.perf_counter() - start
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            call()
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        return Pass(call, seconds, np.cumsum([event.nbytes() for event in events]).max() / 1e6)

    forward = torch.inference_mode()(lambda: apply(inputs))
    backward = lambda: torch.autograd.grad(apply(inputs).square().sum(), leaves)  # noqa: E731
    return [prepared(forward), prepared(backward)]


def pykan_compiled(x: np.ndarray, outputs: int, grid: int) -> list[Pass]:
    return pykan(x, outputs, grid, compiled=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compiled", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rows", type=int, nargs="+", default=range(16), help="of the 16 shapes")
    options = parser.parse_args()
    peers = [jaxkan] if has("jaxkan") else []
    if has("pykan") and torch_device():
        peers += [pykan, pykan_compiled] if options.compiled else [pykan]
    makers = [adaptive, uniform, floor, *peers]
    names, own = [make.__name__ for make in makers], ["adaptive", "uniform"]

    print_setting("jaxkan", "pykan", "torch")
    print_header(
        "Shape",
        "Pass",
        *(f"{name} ms" for name in names),
        *(f"{name} ratio" for name in own),
        f"Compilation or first call s ({', '.join(names)})",
        "Memory MB",
    )
    ratios = {(title, name): [] for title in PASSES for name in own}
    shapes = SHAPES + random_shapes(options.seed)
    for shape in (shapes[row] for row in options.rows):
        x = np.random.default_rng(0).uniform(-1, 1, shape[:2]).astype(np.float32)
        layers = [make(x, *shape[2:]) for make in makers]
        for title, passes in zip(PASSES, zip(*layers, strict=True), strict=True):
            calls = {name: one.call for name, one in zip(names, passes, strict=True)}
            seconds = race(calls, seconds=0.06, calls=1)
            for name in own:
                ratios[title, name].append(
                    ratio((seconds[p.__name__] for p in peers), seconds[name])
                )
            print_row(
                shape,
                title,
                *(f"{1e3 * value:.3f}" for value in seconds.values()),
                *(f"{ratios[title, name][-1]:.1f}" for name in own),
                ", ".join(f"{one.compilation:.2f}" for one in passes),
                ", ".join(f"{one.megabytes:.2f}" for one in passes),
            )
    for (title, name), values in ratios.items() if peers else ():
        mean = statistics.geometric_mean(values)
        print(f"\n{title}, {name}: geometric mean {mean:.2f}x, least {min(values):.1f}x")


if __name__ == "__main__":
    main()
