"""The one place where code that is tuned for a platform is chosen.

The choice is made when a function is lowered, so a model exported on a CPU for a GPU holds the
GPU's code. `MAMMOJAX_PORTABLE=1`, or `with portable():`, turns all tuned code off.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import jax.experimental
import jax.export

# JAX 0.8 moved it.
enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]

_portable = os.environ.get("MAMMOJAX_PORTABLE", "").lower() not in ("", "0", "false", "no", "off")


def by_platform[T](*args: Any, default: Callable[..., T], cpu: Callable[..., T] | None = None) -> T:
    """`cpu(*args)` on a CPU, if it is given, and else `default(*args)`.

    Both branches are traced, so both must be pure, and give the same shapes and dtypes.

    >>> int(by_platform(2, default=lambda x: x + x, cpu=lambda x: x << 1))
    4
    """
    if _portable or cpu is None:
        return default(*args)
    return jax.lax.platform_dependent(*args, default=default, cpu=cpu)


def expects_cpu() -> bool:
    """Whether the CPU's branches are likely to run. It may guide what is prepared ahead."""
    return not _portable and jax.default_backend() == "cpu"


def is_portable() -> bool:
    return _portable


def has_fixed_shape(x: jax.Array) -> bool:
    """False in an export with a symbolic size, which tuned code cannot compare or cut up."""
    return not any(map(jax.export.is_symbolic_dim, x.shape))


def host_device() -> Any:
    """This process's CPU or, where `JAX_PLATFORMS` hides it, its first device."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


@contextmanager
def float64_on_host() -> Iterator[None]:
    """For work in float64, which a TPU lacks."""
    with enable_x64(), jax.default_device(host_device()):
        yield


def full_precision() -> AbstractContextManager:
    """Products of float32 are not rounded to TF32 or bfloat16, unless the user has said so."""
    chosen = jax.config.values["jax_default_matmul_precision"]
    return nullcontext() if chosen else jax.default_matmul_precision("highest")


@contextmanager
def portable(enabled: bool = True) -> Iterator[None]:
    """Have every platform take the default branch, in all threads. Functions compile anew."""
    before = _portable
    _switch(enabled)
    try:
        yield
    finally:
        _switch(before)


def _switch(enabled: bool) -> None:
    global _portable
    if enabled != _portable:
        _portable = enabled
        jax.clear_caches()
