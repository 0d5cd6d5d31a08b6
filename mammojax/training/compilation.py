"""Spending less time compiling."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from mammojax.platforms import enable_x64 as enable_x64


def cache_compilations() -> None:
    """Turn on JAX's persistent cache for this process, unless the user has set one up."""
    from mammojax.files import cache_dir  # Here, since `lbfgs` must import without pandas.

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    # JAX looks for a cache once, at its first compilation, which may be past.
    compilation_cache.reset_cache()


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
