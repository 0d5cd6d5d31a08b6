"""Finding images that are copies of each other: re-encoded, resized, mirrored, turned or cropped.

Each image nominates a few look-alikes, by shared local features and by a coarse sketch. A nominee
is a copy only if the two can be laid over each other so that their fine texture agrees. Outlines
and film labels, which different women's mammograms share, cover too little area to pass that test.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from mammojax.data.dataset import running_numbers
from mammojax.data.identity.alignment import (
    Described,
    Keypoints,
    find_keypoints,
    mirrored,
    same_picture,
    sketch,
)
from mammojax.data.images.collection import ImageInfo, thumbnail
from mammojax.files.cache import cache_path, cached_array
from mammojax.parallel import in_parallel

_NOMINEES_BY_FEATURES = 6
_NOMINEES_BY_SKETCH = 2
# A descriptor is hashed this many times, to words of this many bits.
_HASHES, _WORD_BITS = 4, 20
# A word in more images than this says nothing about any pair of them.
_COMMON_WORD = 60
_ROWS_AT_ONCE = 256


class _Signature(NamedTuple):
    words: np.ndarray
    mirrored_words: np.ndarray
    sketch: np.ndarray


def duplicate_groups(infos: Sequence[ImageInfo]) -> np.ndarray:
    """A running number for each image, shared by its copies."""
    distinct = sorted({info.digest: info for info in infos}.values(), key=lambda info: info.digest)
    digests = [info.digest for info in distinct]
    path = cache_path(
        hashlib.sha256("".join(digests).encode()).hexdigest(), "copies.npy", (__name__,)
    )
    linked = cached_array(path, lambda: _link(distinct))
    return running_numbers(linked[np.searchsorted(digests, [info.digest for info in infos])])


def _link(infos: list[ImageInfo]) -> np.ndarray:
    copies = DisjointSet(range(len(infos)))
    signatures = list(in_parallel(_signature, infos, "Describing images"))

    @functools.lru_cache(maxsize=1024)
    def load(row: int) -> Described:
        return Described(
            keypoints(infos[row]), signatures[row].sketch, lambda: thumbnail(infos[row])
        )

    # Best nominees first: most later ones are then known to be copies, and need no check.
    for pairs in _nominations(signatures):
        unknown = [pair for pair in pairs if not copies.connected(*pair)]
        verdicts = in_parallel(
            lambda p: same_picture(load(p[0]), load(p[1])), unknown, "Comparing images"
        )
        for pair, same in zip(unknown, verdicts, strict=True):
            if same:
                copies.merge(*pair)
    return np.array([copies[row] for row in range(len(infos))])


def keypoints(info: ImageInfo) -> Keypoints:
    path = cache_path(info.digest, "keypoints.npy", (__name__,))
    return cached_array(path, lambda: find_keypoints(thumbnail(info)))


def _nominations(signatures: list[_Signature]) -> Iterator[list[tuple[int, int]]]:
    """Pairs of rows: every image's best nominee, then its second best, and so on."""
    words, mirrored_words, sketches = zip(*signatures, strict=True)
    by_features = best_by_words(words, mirrored_words)
    ranked = np.hstack([by_features, best_by_sketch(np.stack(sketches))[0]])
    seen: set[tuple[int, int]] = set()
    for nominees in ranked.T.tolist():
        pairs = {(min(pair), max(pair)) for pair in enumerate(nominees) if pair[1] >= 0}
        yield sorted(pairs - seen)
        seen |= pairs


def _signature(info: ImageInfo) -> _Signature:
    descriptors = keypoints(info)["descriptor"]
    words = (words_of(hashed(own)) for own in (descriptors, mirrored(descriptors)))
    return _Signature(next(words), next(words), sketch(thumbnail(info)))


@functools.cache
def _hyperplanes() -> np.ndarray:
    planes = np.random.default_rng(0).normal(size=(4, 4, 8, _HASHES * _WORD_BITS))
    # Blind to what all descriptors share, so that each bit splits them about evenly.
    planes -= planes.mean(axis=(0, 1), keepdims=True)
    planes -= planes.mean(axis=2, keepdims=True)
    return planes.reshape(128, -1).astype(np.float32)


def hashed(descriptors: np.ndarray) -> np.ndarray:
    """Locality-sensitive bits: similar descriptors agree in most."""
    return np.sqrt(descriptors, dtype=np.float32) @ _hyperplanes() > 0


def words_of(bits: np.ndarray) -> np.ndarray:
    words = bits.reshape(-1, _HASHES, _WORD_BITS) @ (1 << np.arange(_WORD_BITS))
    return np.unique(words + (np.arange(_HASHES) << _WORD_BITS)).astype(np.int32)


def best_by_words(
    plain: Sequence[np.ndarray],
    mirror: Sequence[np.ndarray],
    among: Sequence[np.ndarray] | None = None,
) -> np.ndarray:
    """For each image, those that share the most rare words with it or its mirror image.

    They come from `among`, or else from the other images. -1 stands where they run out.
    """

    def incidence(lists: Sequence[np.ndarray]) -> sparse.csr_array:
        starts = np.cumsum([0, *map(len, lists)]).astype(np.int32)
        ones = np.ones(starts[-1], np.float32)
        return sparse.csr_array(
            (ones, np.concatenate(lists), starts), (len(lists), _HASHES << _WORD_BITS)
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
        ranked.append(_best(scores, start if among is None else None, _NOMINEES_BY_FEATURES)[0])
    return np.vstack(ranked)


def best_by_sketch(
    sketches: np.ndarray, among: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `best_by_words`, for sketches either way up and round; and their correlations."""
    flat = (sketches if among is None else among).reshape(-1, sketches[0].size)
    ranked = []
    for start in range(0, len(sketches), _ROWS_AT_ONCE):
        block = sketches[start : start + _ROWS_AT_ONCE]
        views = (block, block[:, :, ::-1], block[:, ::-1], block[:, ::-1, ::-1])
        scores = functools.reduce(np.maximum, (v.reshape(len(block), -1) @ flat.T for v in views))
        ranked.append(_best(scores, start if among is None else None, _NOMINEES_BY_SKETCH))
    nominees, correlations = map(np.vstack, zip(*ranked, strict=True))
    return nominees, correlations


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
