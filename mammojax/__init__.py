"""Leak-free breast-cancer classification research on JAX. Not a medical device."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mammojax.experiment import run

__all__ = ["run"]


def __getattr__(name: str) -> object:
    # Lazy, so that `import mammojax.layers` loads nothing heavier than Flax.
    if name == "run":
        from mammojax.experiment import run

        return run
    raise AttributeError(f"module 'mammojax' has no attribute {name!r}")
