"""Tokens in few dimensions: a whitening projection, and a file that holds a fit's codes."""

import hashlib
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.linalg

from mammojax.files import cache_dir

# Codes are stored as int8, at this many steps to a standard deviation.
STEPS = 20
_LEAST_VARIANCE = 1e-2

# The matrix, or else each feature's factor, and the offset that take a token to its code.
Projection = tuple[np.ndarray, np.ndarray]


def fit_projection(samples: Iterable[np.ndarray], components: int | None) -> Projection:
    """Standardise tokens, and whiten their leading `components`, if any.

    Args:
        samples: batches of (tokens, width).
    """
    count, total, products = 0, np.zeros(()), np.zeros(())
    for sample in samples:
        count += len(sample)
        total, products = total + sample.sum(axis=0), products + sample.T @ sample
    mean, width = total / count, len(total)
    covariance = products / count - np.outer(mean, mean)
    spread = np.sqrt(np.maximum(np.diag(covariance), 0) + 1e-4)
    if components is None:
        return (1 / spread).astype(np.float32), (-mean / spread).astype(np.float32)
    variances, axes = scipy.linalg.eigh(
        covariance / np.outer(spread, spread),
        subset_by_index=(max(0, width - components), width - 1),
    )
    # An axis has no sign of its own, and another device must find the same one.
    axes *= np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=0)[None], axis=0))
    matrix = axes / spread[:, None] / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
    return matrix.astype(np.float32), (-mean @ matrix).astype(np.float32)


def encode(tokens: np.ndarray, tissue: np.ndarray, projection: Projection) -> np.ndarray:
    """int8 (rows, columns, components + 1): the codes, then whether each patch shows tissue."""
    matrix, offset = projection
    codes = np.zeros((*tissue.shape, len(offset) + 1), np.int8)
    values = tokens[tissue] @ matrix if matrix.ndim == 2 else tokens[tissue] * matrix
    values += offset
    values *= STEPS
    codes[tissue, :-1] = np.rint(values.clip(-127, 127, out=values), out=values)
    codes[..., -1] = tissue
    return codes


class CodeFile:
    """Rows of codes in a temporary file, so that memory does not grow with their number."""

    def __init__(self, rows: Iterable[np.ndarray]) -> None:
        cache_dir().mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=cache_dir())  # noqa: SIM115 (`close` does it)
        self._digest = hashlib.sha256()
        self.shape: tuple[int, ...] = (0,)
        for row in rows:
            self._file.write(row.data)
            self._digest.update(row.data)
            self.shape = (self.shape[0] + 1, *row.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        batch = np.empty((len(rows), *self.shape[1:]), np.int8)
        for row, codes in zip(rows, batch, strict=True):
            self._file.seek(int(row) * codes.nbytes)
            self._file.readinto(codes.data)
        return batch

    def __getstate__(self) -> Any:
        """What names a checkpoint of a training on these rows."""
        return self.shape, self._digest.hexdigest()

    def close(self) -> None:
        self._file.close()
