"""Time `KANLayer` beside efficient-kan, pykan and jaxKAN: `python benchmarks/kan_layer.py`.

All compute a cubic spline plus SiLU in full float32, with no bias. The backward pass gives the
gradients of the weights and of the inputs. The peers support non-uniform knots, so the `adaptive`
layer is the like-for-like one; `uniform` is the default layer. A ratio is to the fastest peer.

jaxKAN runs its efficient `SplineLayer` under plain `jax.jit`, which is faster than `nnx.jit`. The
PyTorch layers run eagerly and under `torch.compile`. On a GPU, efficient-kan also gets CUDA graphs,
and jaxKAN float32 by three TF32 products. efficient-kan is not on PyPI: put the `src`
folder of github.com/Blealtan/efficient-kan on PYTHONPATH.

The floor is the bare product of (batch, in x splines) and (in x splines, out), with both of its
gradients in the backward pass. Compilation includes tracing. Memory is the peak of one call beyond
its arguments: XLA's plan for JAX, and PyTorch's own record.

Eight fixed shapes are followed by eight drawn with `--seed`, each size log-uniformly. `--large`
takes shapes that can keep a GPU busy.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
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
    use_full_precision,
)
from flax import nnx

from mammojax.layers import KANLayer, adapt_grids

# (batch, in, out, grid)
SHAPES = [
    (1, 30, 16, 5),
    (455, 30, 16, 5),
    (2000, 5, 11, 12),
    (500, 130, 200, 8),
    (256, 784, 64, 5),
    (1024, 256, 256, 5),
    (256, 256, 64, 50),
    (32, 16384, 8, 5),
]
LARGE_SHAPES = [
    (4096, 784, 64, 5),
    (16384, 256, 256, 5),
    (65536, 64, 64, 8),
    (8192, 1024, 1024, 5),
    (50176, 144, 32, 5),
    (4096, 512, 512, 20),
    (262144, 16, 16, 10),
    (512, 16384, 8, 5),
]
PASSES = ("Forward", "Forward and backward")


class Pass(NamedTuple):
    call: Callable[[], object]
    compilation: float
    megabytes: float


def random_shapes(seed: int, large: bool) -> list[tuple[int, ...]]:
    """Eight shapes, leaving out those for which a peer would need too many gigabytes."""
    ends = [(1, 2, 1, 3), (4096, 2048, 256, 100)]
    ends = [(2048, 16, 8, 3), (262144, 2048, 1024, 30)] if large else ends
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < 8:
        shape = np.exp(rng.uniform(*np.log(ends))).round().astype(int).tolist()
        batch, inputs, outputs, grid = shape
        if batch * inputs * (grid / 4 if large else max(outputs, grid)) <= 2**25:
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


def jaxkan(x: np.ndarray, outputs: int, grid: int, precision: str = "highest") -> list[Pass]:
    from jaxkan.layers.Spline import SplineLayer

    layer = SplineLayer(x.shape[1], outputs, k=3, G=grid, add_bias=False)
    graph, *states = nnx.split(layer, nnx.Param, ...)
    # Flat lists spare it the cost of walking NNX's state on every call.
    (weights, weights_tree), (rest, rest_tree) = map(jax.tree.flatten, states)

    def apply(weights: list[jax.Array], x: jax.Array, rest: list[jax.Array]) -> jax.Array:
        with jax.default_matmul_precision(precision):
            return nnx.merge(graph, weights_tree.unflatten(weights), rest_tree.unflatten(rest))(x)

    return jax_passes(apply, weights, x, rest)


def torch_passes(apply: Callable, weights: list, x: np.ndarray, mode: str | None) -> list[Pass]:
    """Both passes of `apply(x)`, under `torch.compile` if there is a `mode`."""
    import torch

    inputs = torch.tensor(x, requires_grad=True, device=torch_device())
    constant = inputs.detach()

    def compiled(function: Callable) -> Callable:
        torch.compiler.config.recompile_limit = 1000
        return torch.compile(function, dynamic=False, mode=mode) if mode else function

    def peak_bytes(call: Callable[[], object]) -> int:
        if torch_device() == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before, _ = torch.cuda.memory_allocated(), call()
            return torch.cuda.max_memory_allocated() - before
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            call()
        events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
        return np.cumsum([event.nbytes() for event in events]).max()

    def prepared(call: Callable[[], object]) -> Pass:
        start, call = time.perf_counter(), torch_waiting(call)
        call()
        return Pass(call, time.perf_counter() - start, peak_bytes(call) / 1e6)

    outputs, loss = compiled(apply), compiled(lambda x: apply(x).square().sum())
    forward = torch.inference_mode()(lambda: outputs(constant))
    backward = lambda: torch.autograd.grad(loss(inputs), [inputs, *weights])  # noqa: E731
    return [prepared(forward), prepared(backward)]


def efficient_kan(x: np.ndarray, outputs: int, grid: int, mode: str | None = None) -> list[Pass]:
    import torch
    from efficient_kan.kan import KANLinear

    # Its initialisation solves a least-squares problem for every edge, which is slow.
    layer = KANLinear(x.shape[1], 1, grid_size=grid, spline_order=3)
    layer.out_features = outputs
    for weight in layer.parameters():
        weight.data = torch.rand(outputs, *weight.shape[1:]) - 0.5
    layer.to(torch_device())
    return torch_passes(lambda x: layer(x), list(layer.parameters()), x, mode)


def pykan(x: np.ndarray, outputs: int, grid: int, mode: str | None = None) -> list[Pass]:
    import torch
    from kan.KANLayer import KANLayer as PykanLayer

    layer = PykanLayer(x.shape[1], 1, num=grid, k=3)
    layer.out_dim, layer.coef.data = outputs, torch.rand(x.shape[1], outputs, grid + 3) - 0.5
    for edges in (layer.scale_base, layer.scale_sp, layer.mask):
        edges.data = edges.data.repeat(1, outputs)
    layer.to(torch_device())
    weights = [layer.coef, layer.scale_base, layer.scale_sp]
    return torch_passes(lambda x: layer(x)[0], weights, x, mode)


def installed_peers() -> dict[str, Callable[..., list[Pass]]]:
    peers, on_gpu = {}, torch_device() == "cuda"
    if has("jaxkan"):
        peers["jaxkan"] = jaxkan
        if on_gpu:
            peers["jaxkan-tf32x3"] = partial(jaxkan, precision="TF32_TF32_F32_X3")
    for name, make in (("efficient-kan", efficient_kan), ("pykan", pykan)):
        if has(name) and torch_device():
            peers |= {name: make, f"{name}-compiled": partial(make, mode="default")}
    if on_gpu and "efficient-kan" in peers:
        peers["efficient-kan-graphs"] = partial(efficient_kan, mode="reduce-overhead")
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--without", nargs="+", default=[], help="contenders to leave out")
    parser.add_argument("--rows", type=int, nargs="+", default=range(16), help="of the 16 shapes")
    options = parser.parse_args()
    use_full_precision()
    # pykan stores (batch, in, out) values several times over.
    without = options.without + ["pykan", "pykan-compiled"] * options.large
    makers = {"adaptive": adaptive, "uniform": uniform, "floor": floor, **installed_peers()}
    names = [name for name in makers if name not in without]
    own = [name for name in names if name in ("adaptive", "uniform")]
    peers = [name for name in names if name not in (*own, "floor")]

    print_setting("jaxkan", "efficient-kan", "pykan", "torch")
    print_header(
        "Shape",
        "Pass",
        *(f"{name} ms" for name in names),
        *(f"{name} ratio" for name in own),
        f"Compilation or first call s ({', '.join(names)})",
        "Memory MB",
    )
    ratios = {(title, name): [] for title in PASSES for name in own}
    shapes = (LARGE_SHAPES if options.large else SHAPES) + random_shapes(
        options.seed, options.large
    )
    for shape in (shapes[row] for row in options.rows):
        x = np.random.default_rng(0).uniform(-1, 1, shape[:2]).astype(np.float32)
        layers = [makers[name](x, *shape[2:]) for name in names]
        for title, passes in zip(PASSES, zip(*layers, strict=True), strict=True):
            calls = {name: one.call for name, one in zip(names, passes, strict=True)}
            seconds = race(calls, seconds=0.06, calls=1)
            for name in own:
                ratios[title, name].append(ratio((seconds[peer] for peer in peers), seconds[name]))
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
