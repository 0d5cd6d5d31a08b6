"""Spending less time compiling."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from mammojax.platforms import enable_x64 as enable_x64


def cache_compilations() -> None:
    """Turn on JAX's persistent cache for this process, unless the user has set one up."""
    from mammojax.files import cache_dir  # Here, since `lbfgs` must import without pandas.

    if jax.distributed.is_initialized():
        _share_among_cpu_hosts()
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    # JAX looks for a cache once, at its first compilation, which may be past.
    compilation_cache.reset_cache()


@functools.cache
def _share_among_cpu_hosts() -> None:
    """Let hosts with the same kind of CPU find the programs that process 0 stores for them all.

    JAX keys a program by a fingerprint of its devices, which on CPUs differs in each process. This
    replaces that private part of the key, if it is there, by the CPU's instruction sets.
    """
    from jax._src import cache_key

    own_way, listing = getattr(cache_key, "_hash_accelerator_config", None), Path("/proc/cpuinfo")
    features = listing.is_file() and re.search(r"(?m)^(flags|Features).*", listing.read_text())
    if not (own_way and features):
        return

    def add_devices(digest: Any, devices: Any, *more: Any) -> None:
        processes = [device.process_index for device in devices.flat if device.platform == "cpu"]
        if len(set(processes)) > 1:
            digest.update(f"{features[0]} {processes}".encode())
        else:
            own_way(digest, devices, *more)

    vars(cache_key)["_hash_accelerator_config"] = add_devices


def jit_with_effort(level: int, **options: Any) -> Callable[[Callable], Callable]:
    """`jax.jit` with LLVM's optimisation `level` on a CPU; other devices compile as usual.

    Level 0 suits a program that runs once. Level 1 compiles a training step a third sooner than
    the default, and the step is as fast.
    """

    def decorate(function: Callable) -> Callable:
        # Built at the first call: asking for the backend starts it, which an import must not do.
        @functools.cache
        def compiled() -> Callable:
            effort = {"xla_backend_optimization_level": level}
            on_cpu = jax.default_backend() == "cpu"
            return jax.jit(function, compiler_options=effort if on_cpu else None, **options)

        return functools.wraps(function)(lambda *arguments: compiled()(*arguments))

    return decorate
