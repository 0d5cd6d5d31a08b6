"""The one trainer that every network goes through."""

from mammojax.training.batches import Rows
from mammojax.training.compilation import cache_compilations
from mammojax.training.trainer import Settings, Task, Trained, Variables, forward, train

__all__ = [
    "Rows",
    "Settings",
    "Task",
    "Trained",
    "Variables",
    "cache_compilations",
    "forward",
    "train",
]
