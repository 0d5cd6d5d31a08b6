"""Batches of one fixed shape, padded and masked, so that all folds share a compilation."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from mammojax.training.devices import Devices

_STACK_BYTES, _MOST_PER_CALL = 16 * 2**20, 16


class Rows(Protocol):
    """Samples that an array of row numbers can index: an array, or images on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> "np.ndarray | Rows": ...


class Batch(NamedTuple):
    inputs: Any
    targets: Any
    weights: Any
    """Zero on padding."""


class Batches:
    """The batch of any step, which follows from the seed alone.

    Several are stacked for each call of the device. A call has a fixed cost, which on a CPU
    includes mapping its working memory anew. A host reads only its own rows of each batch.

    With `fill`, the padding is the samples that follow in the epoch's order, in place of zeros.
    """

    def __init__(
        self, samples: Batch, size: int, per_epoch: int, seed: int, fill: bool = False
    ) -> None:
        self.samples, self.per_epoch = samples, per_epoch
        size = Devices.of().filled(size)
        self.own = Devices.of().own_rows(size)
        self.example = np.asarray(samples.inputs[np.arange(1)])
        self.per_call = int(
            np.clip(_STACK_BYTES // (size * self.example.nbytes), 1, _MOST_PER_CALL)
        )

        @functools.lru_cache(maxsize=2)
        def epoch_rows(epoch: int) -> list[tuple[np.ndarray, int]]:
            """The rows of each batch, and how many of them count."""
            # Nearly equal parts: a last batch of a few samples would give a noisy step.
            order = np.random.default_rng([seed, epoch]).permutation(len(samples.targets))
            return [
                (order[(part[0] + np.arange(size)) % len(order) if fill else part], len(part))
                for part in np.array_split(np.arange(len(order)), per_epoch)
            ]

        self._epoch_rows = epoch_rows

    def stacked(self, steps: range) -> Batch:
        """Arrays of (per_call, own rows, ...), zero beyond the steps' samples."""
        shape = self.per_call, self.own.stop - self.own.start
        examples = (self.example, self.samples.targets, self.samples.weights)
        stack = Batch(*(np.zeros((*shape, *e.shape[1:]), e.dtype) for e in examples))
        for index, step in enumerate(steps):
            rows, counted = self._epoch_rows(step // self.per_epoch)[step % self.per_epoch]
            rows = rows[self.own]
            for part, values in zip(stack, self.samples, strict=True):
                part[index, : len(rows)] = values[rows]
            stack.weights[index, max(0, counted - self.own.start) :] = 0
        return stack


def full_batch_size(count: int) -> int:
    """The next power of two, which folds of nearly equal size have in common."""
    return 1 << (count - 1).bit_length()


def padded(values: np.ndarray, size: int) -> np.ndarray:
    if len(values) == size:
        return values
    return np.concatenate([values, np.zeros((size - len(values), *values.shape[1:]), values.dtype)])


def read_ahead[T](inputs: Rows, load: Callable[[int], T], count: int) -> Iterator[T]:
    """Yield `load(0)` to `load(count - 1)`, on a background thread where `inputs` are on disk."""
    if isinstance(inputs, np.ndarray) or count <= 1:
        return map(load, range(count))
    import grain  # Slow to import, and tables do without it.

    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    return iter(grain.MapDataset.range(count).map(load).to_iter_dataset(options))
