"""Finding images that are copies of each other: re-encoded, resized, mirrored, turned or cropped.

Each image nominates a few look-alikes, by shared local features and by a coarse sketch. A nominee
is a copy only if the two can be laid over each other so that their fine texture agrees. Outlines
and film labels, which different women's mammograms share, cover too little area to pass that test.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from mammojax.data.alignment import Keypoints, find_keypoints, mirrored, same_picture, texture
from mammojax.data.dataset import running_numbers
from mammojax.data.images import ImageInfo, cache_path, in_parallel, resize, save_array, thumbnail

# Raise this when the method changes what it finds.
_VERSION = 1
_NOMINEES_BY_FEATURES = 6
_NOMINEES_BY_SKETCH = 2
_SKETCH_SIZE = 24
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
        hashlib.sha256("".join(digests).encode()).hexdigest(), f"copies{_VERSION}.npy"
    )
    if not path.exists():
        save_array(path, _link(distinct))
    return running_numbers(np.load(path)[np.searchsorted(digests, [info.digest for info in infos])])


def _link(infos: list[ImageInfo]) -> np.ndarray:
    copies = DisjointSet(range(len(infos)))

    @functools.lru_cache(maxsize=64)
    def load(row: int) -> tuple[np.ndarray, Keypoints]:
        return thumbnail(infos[row]), _keypoints(infos[row])

    # Best nominees first: most later ones are then known to be copies, and need no check.
    for pairs in _nominations(infos):
        unknown = [pair for pair in pairs if not copies.connected(*pair)]
        verdicts = in_parallel(
            lambda p: same_picture(*load(p[0]), *load(p[1])), unknown, "Comparing images"
        )
        for pair, same in zip(unknown, verdicts, strict=True):
            if same:
                copies.merge(*pair)
    return np.array([copies[row] for row in range(len(infos))])


def _keypoints(info: ImageInfo) -> Keypoints:
    path = cache_path(info.digest, f"keypoints{_VERSION}.npy")
    if not path.exists():
        save_array(path, find_keypoints(thumbnail(info)))
    return np.load(path)


def _nominations(infos: list[ImageInfo]) -> Iterator[list[tuple[int, int]]]:
    """Pairs of rows: every image's best nominee, then its second best, and so on."""
    signatures = list(in_parallel(_signature, infos, "Describing images"))
    ranked = np.hstack([_by_features(signatures), _by_sketch(signatures)])
    seen: set[tuple[int, int]] = set()
    for nominees in ranked.T.tolist():
        pairs = {(min(pair), max(pair)) for pair in enumerate(nominees) if pair[0] != pair[1]}
        yield sorted(pairs - seen)
        seen |= pairs


def _signature(info: ImageInfo) -> _Signature:
    descriptors = _keypoints(info)["descriptor"]
    sketch = texture(resize(thumbnail(info), _SKETCH_SIZE, _SKETCH_SIZE))[0]
    sketch /= np.linalg.norm(sketch) + 1e-6
    return _Signature(_words(descriptors), _words(mirrored(descriptors)), sketch)


@functools.cache
def _hyperplanes() -> np.ndarray:
    planes = np.random.default_rng(0).normal(size=(4, 4, 8, _HASHES * _WORD_BITS))
    # Blind to what all descriptors share, so that each bit splits them about evenly.
    planes -= planes.mean(axis=(0, 1), keepdims=True)
    planes -= planes.mean(axis=2, keepdims=True)
    return planes.reshape(128, -1).astype(np.float32)


def _words(descriptors: np.ndarray) -> np.ndarray:
    """Locality-sensitive hashes: similar descriptors are likely to share one."""
    if not len(descriptors):
        return np.zeros(0, np.int32)
    sides = cv2.gemm(np.sqrt(descriptors, dtype=np.float32), _hyperplanes(), 1, np.empty(0), 0) > 0
    words = sides.reshape(-1, _HASHES, _WORD_BITS) @ (1 << np.arange(_WORD_BITS))
    return np.unique(words + (np.arange(_HASHES) << _WORD_BITS)).astype(np.int32)


def _by_features(signatures: list[_Signature]) -> np.ndarray:
    def incidence(lists: list[np.ndarray]) -> sparse.csr_array:
        starts = np.cumsum([0, *map(len, lists)]).astype(np.int32)
        ones = np.ones(starts[-1], np.float32)
        return sparse.csr_array(
            (ones, np.concatenate(lists), starts), (len(lists), _HASHES << _WORD_BITS)
        )

    index = incidence([signature.words for signature in signatures]).T.tocsr()
    spread = np.diff(index.indptr)
    rarity = np.where(spread <= _COMMON_WORD, np.maximum(spread, 1) ** -0.5, 0)
    index.data = np.repeat(rarity.astype(np.float32), spread)
    index.eliminate_zeros()
    ranked = []
    for start in range(0, len(signatures), _ROWS_AT_ONCE):
        block = signatures[start : start + _ROWS_AT_ONCE]
        plain = incidence([signature.words for signature in block]) @ index
        flipped = incidence([signature.mirrored_words for signature in block]) @ index
        ranked.append(_best(plain.maximum(flipped).toarray(), start, _NOMINEES_BY_FEATURES))
    return np.vstack(ranked)


def _by_sketch(signatures: list[_Signature]) -> np.ndarray:
    sketches = np.stack([signature.sketch for signature in signatures])
    flat = sketches.reshape(len(sketches), -1)
    ranked = []
    for start in range(0, len(sketches), _ROWS_AT_ONCE):
        block = sketches[start : start + _ROWS_AT_ONCE]
        views = (block, block[:, :, ::-1], block[:, ::-1], block[:, ::-1, ::-1])
        scores = functools.reduce(np.maximum, (v.reshape(len(block), -1) @ flat.T for v in views))
        ranked.append(_best(scores, start, _NOMINEES_BY_SKETCH))
    return np.vstack(ranked)


def _best(scores: np.ndarray, first_row: int, count: int) -> np.ndarray:
    """For each row, the columns of its highest scores; its own number where they run out."""
    rows = np.arange(len(scores))
    scores[rows, rows + first_row] = 0
    columns = []
    for _ in range(count):
        best = scores.argmax(axis=1)
        columns.append(np.where(scores[rows, best] > 0, best, rows + first_row))
        scores[rows, best] = 0
    return np.column_stack(columns)
