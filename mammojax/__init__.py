"""Leak-free breast-cancer classification research on JAX. Not a medical device."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mammojax.commands.compare import compare
    from mammojax.commands.evaluate import evaluate
    from mammojax.commands.predict import predict
    from mammojax.commands.run import run

__all__ = ["compare", "evaluate", "predict", "run"]


def __getattr__(name: str) -> object:
    # Lazy, so that `import mammojax.layers` loads nothing heavier than Flax.
    if name in __all__:
        return getattr(importlib.import_module(f"mammojax.commands.{name}"), name)
    raise AttributeError(f"module 'mammojax' has no attribute {name!r}")
