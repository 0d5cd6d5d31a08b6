"""Standardised tokens in a byte each, and a file that holds those of a training set."""

import hashlib
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from mammojax.files import cache_dir

# Codes are stored as int8, at this many steps to a standard deviation.
STEPS = 20


def fit_spread(samples: Iterable[np.ndarray]) -> np.ndarray:
    """Each feature's standard deviation, from (tokens, features) of images that count alike."""
    means, squares = np.mean([(own.mean(axis=0), (own**2).mean(axis=0)) for own in samples], 0)
    return np.sqrt(np.maximum(squares - means**2, 0) + 1e-4)


def encode(record: np.ndarray, tissue: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """int8 (rows, columns, features + 1): the codes, then whether each patch shows tissue.

    A code is a token less its image's mean token, which tells mostly of the scanner.
    """
    values = record["tokens"][tissue].astype(np.float32)
    values -= values.mean(axis=0)
    values *= STEPS * record["scale"] / spread
    codes = np.zeros((*tissue.shape, len(spread) + 1), np.int8)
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
