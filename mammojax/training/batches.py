"""Batches of one fixed shape, padded and masked, so that all folds share a compilation."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

T = TypeVar("T")


class Rows(Protocol):
    """Samples that an array of row numbers can index: an array, or images on disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> "np.ndarray | Rows": ...


class Batch(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    """Zero on padding."""


def full_batch_size(count: int) -> int:
    """The next power of two, which folds of nearly equal size have in common."""
    return 1 << (count - 1).bit_length()


def padded(values: np.ndarray, size: int) -> np.ndarray:
    if len(values) == size:
        return values
    return np.concatenate([values, np.zeros((size - len(values), *values.shape[1:]), values.dtype)])


def read_ahead(inputs: Rows, load: Callable[[int], T], count: int) -> Iterator[T]:
    """Yield `load(0)` to `load(count - 1)`, on a background thread where `inputs` are on disk."""
    if isinstance(inputs, np.ndarray):
        return map(load, range(count))
    import grain  # Slow to import, and tables do without it.

    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    return iter(grain.MapDataset.range(count).map(load).to_iter_dataset(options))
