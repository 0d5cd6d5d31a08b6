"""The one trainer that every network goes through."""

from mammojax.training.augmentation import Augmentation
from mammojax.training.batches import Rows
from mammojax.training.checkpoints import checkpoints
from mammojax.training.compilation import cache_compilations
from mammojax.training.trainer import Network, Settings, Task, Trained, Variables, forward, train

__all__ = [
    "Augmentation",
    "Network",
    "Rows",
    "Settings",
    "Task",
    "Trained",
    "Variables",
    "cache_compilations",
    "checkpoints",
    "forward",
    "train",
]
