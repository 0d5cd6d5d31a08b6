"""For each image, the few candidates that it may be a copy of."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mammojax.data.identity.keypoints import WORD_BITS, WORDS

_CANDIDATES_BY_WORDS, _CANDIDATES_BY_DESCRIPTOR = 6, 2
# A word in more images than this says nothing about any pair of them.
_COMMON_WORD = 60
_ROWS_AT_ONCE = 256


def best_by_words(
    plain: Sequence[np.ndarray],
    mirror: Sequence[np.ndarray],
    among: Sequence[np.ndarray] | None = None,
) -> np.ndarray:
    """For each image, those that share the most rare visual words with it or its mirror image.

    They come from `among`, or else from the other images. -1 stands where they run out.
    """

    def incidence(lists: Sequence[np.ndarray]) -> sparse.csr_array:
        starts = np.cumsum([0, *map(len, lists)]).astype(np.int32)
        ones = np.ones(starts[-1], np.float32)
        return sparse.csr_array(
            (ones, np.concatenate(lists), starts), (len(lists), WORDS << WORD_BITS)
        )

    index = incidence(plain if among is None else among).T.tocsr()
    spread = np.diff(index.indptr)
    rarity = np.where(spread <= _COMMON_WORD, np.maximum(spread, 1) ** -0.5, 0)
    index.data = np.repeat(rarity.astype(np.float32), spread)
    index.eliminate_zeros()
    ranked = []
    for start in range(0, len(plain), _ROWS_AT_ONCE):
        as_is, flipped = (
            incidence(lists[start : start + _ROWS_AT_ONCE]) @ index for lists in (plain, mirror)
        )
        scores = as_is.maximum(flipped).toarray()
        ranked.append(_best(scores, start if among is None else None, _CANDIDATES_BY_WORDS)[0])
    return np.vstack(ranked)


def best_by_descriptor(
    descriptors: np.ndarray, among: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `best_by_words`, for global descriptors flipped either way; and their correlations."""
    flat = (descriptors if among is None else among).reshape(-1, descriptors[0].size)
    ranked = []
    for start in range(0, len(descriptors), _ROWS_AT_ONCE):
        block = descriptors[start : start + _ROWS_AT_ONCE]
        views = (block, block[:, :, ::-1], block[:, ::-1], block[:, ::-1, ::-1])
        scores = functools.reduce(np.maximum, (v.reshape(len(block), -1) @ flat.T for v in views))
        ranked.append(_best(scores, start if among is None else None, _CANDIDATES_BY_DESCRIPTOR))
    candidates, correlations = map(np.vstack, zip(*ranked, strict=True))
    return candidates, correlations


def _best(scores: np.ndarray, own_column: int | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest scores and their columns, past its own if the first row has one."""
    rows = np.arange(len(scores))
    if own_column is not None:
        scores[rows, rows + own_column] = 0
    columns, values = [], []
    for _ in range(count):
        best = scores.argmax(axis=1)
        values.append(scores[rows, best])
        columns.append(np.where(values[-1] > 0, best, -1))
        scores[rows, best] = 0
    return np.column_stack(columns), np.column_stack(values)
