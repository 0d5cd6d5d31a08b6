"""Timing and reporting shared by the benchmarks."""

import functools
import math
import os
import statistics
import time
from collections.abc import Callable, Iterable
from importlib import metadata, util

# On a GPU, JAX would take most of the memory and leave PyTorch none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax

_MODULES = {
    "efficient-kan": "efficient_kan",
    "pykan": "kan",
    "scikit-learn": "sklearn",
    "scikit-fuzzy": "skfuzzy",
    "scikit-image": "skimage",
}


def has(package: str) -> bool:
    return util.find_spec(_MODULES.get(package, package)) is not None


@functools.cache
def torch_device() -> str | None:
    """JAX's device, in PyTorch's words. None if PyTorch is missing or cannot use it."""
    if not has("torch"):
        return None
    import torch

    # As JAX does by default.
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    torch.backends.cudnn.benchmark = True
    return {"cpu": "cpu", "gpu": "cuda" if torch.cuda.is_available() else None}.get(
        jax.default_backend()
    )


def use_full_precision() -> None:
    """For all contenders: no product of float32 is rounded to TF32."""
    jax.config.update("jax_default_matmul_precision", "highest")
    if torch_device():
        import torch

        torch.backends.cuda.matmul.allow_tf32 = False


def torch_waiting(call: Callable[[], object]) -> Callable[[], object]:
    """A call of PyTorch that waits for its result."""
    import torch

    return call if torch_device() == "cpu" else lambda: (call(), torch.cuda.synchronize())[0]


def ratio(peers: Iterable[float], ours: float) -> float:
    """To the fastest peer; NaN where none is installed."""
    return min(peers, default=math.nan) / ours


def race(
    contenders: dict[str, Callable[[], object]],
    seconds: float = 0.3,
    rounds: int = 3,
    calls: int = 3,
) -> dict[str, float]:
    """Seconds per call of each contender: the median of its best round.

    Contenders take turns, so that a slow spell of the machine falls on all of them. Each call
    must wait for its own result.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, call in contenders.items():
            call()
            times: list[float] = []
            while sum(times) < seconds or len(times) < calls:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], statistics.median(times))
    return best


def waiting(function: Callable[..., object], *arguments: object) -> Callable[[], object]:
    """A call of the compiled `function` that waits for its result."""
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def _version(package: str) -> str:
    return next((found.version for found in metadata.distributions(name=package)), "from source")


def print_setting(*packages: str) -> None:
    versions = ", ".join(
        f"{name} {_version(name) if has(name) else 'skipped (not installed)'}"
        for name in ("jax", *packages)
    )
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores; {versions}\n")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
