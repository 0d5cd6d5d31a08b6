"""Finding images that are copies of each other: re-encoded, resized, mirrored, turned or cropped.

Each image has a few candidates, found by shared visual words and by a global descriptor. A
candidate is a copy only if the two can be registered so that their fine texture agrees. Outlines
and film labels, which different women's mammograms share, cover too little area to pass that test.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from mammojax.data.dataset import running_numbers
from mammojax.data.identity.alignment import Described, global_descriptor, same_picture
from mammojax.data.identity.keypoints import image_words, keypoints
from mammojax.data.identity.retrieval import best_by_descriptor, best_by_words
from mammojax.data.images.collection import ImageInfo, thumbnail
from mammojax.files.cache import cache_path, cached_array
from mammojax.parallel import in_parallel


class _Signature(NamedTuple):
    words: np.ndarray
    mirrored_words: np.ndarray
    descriptor: np.ndarray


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
            keypoints(infos[row]), signatures[row].descriptor, lambda: thumbnail(infos[row])
        )

    # Best candidates first: most later ones are then known to be copies, and need no check.
    for pairs in _candidate_pairs(signatures):
        unknown = [pair for pair in pairs if not copies.connected(*pair)]
        verdicts = in_parallel(
            lambda p: same_picture(load(p[0]), load(p[1])), unknown, "Comparing images"
        )
        for pair, same in zip(unknown, verdicts, strict=True):
            if same:
                copies.merge(*pair)
    return np.array([copies[row] for row in range(len(infos))])


def _candidate_pairs(signatures: list[_Signature]) -> Iterator[list[tuple[int, int]]]:
    """Pairs of rows: every image's best candidate, then its second best, and so on."""
    words, mirrored_words, descriptors = zip(*signatures, strict=True)
    by_features = best_by_words(words, mirrored_words)
    ranked = np.hstack([by_features, best_by_descriptor(np.stack(descriptors))[0]])
    seen: set[tuple[int, int]] = set()
    for candidates in ranked.T.tolist():
        pairs = {(min(pair), max(pair)) for pair in enumerate(candidates) if pair[1] >= 0}
        yield sorted(pairs - seen)
        seen |= pairs


def _signature(info: ImageInfo) -> _Signature:
    return _Signature(*image_words(info), global_descriptor(thumbnail(info)))
