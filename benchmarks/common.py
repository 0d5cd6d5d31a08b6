"""Timing and reporting shared by the benchmarks."""

import os
import statistics
import time
from collections.abc import Callable
from importlib import metadata

import jax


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


def print_setting(*packages: str) -> None:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", *packages))
    print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores; {versions}\n")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
