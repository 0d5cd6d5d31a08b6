"""Frames of one ultrasound sweep, where no id tells whose they are.

Neighbouring frames share anatomy but not speckle, so the search for duplicates passes them by. Two
measures find them: whether their coarse structures overlap, and whether skin, fat and gland have
the same brightness and texture at each depth. The latter is weighed against how much the two halves
of one scan differ. No label is looked at.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy.linalg
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from mammojax.data.dataset import merge_groupings
from mammojax.data.images.collection import ImageInfo, resize, thumbnail
from mammojax.files.cache import cache_path, cached_array
from mammojax.parallel import in_parallel

# Where the bands of a depth profile start, in rows of 176. They are finest near the skin.
_DEPTHS = np.array([0, 2, 4, 6, 8, 11, 14, 18, 24, 32, 44, 60, 80, 104, 136, 176])
_SCALES = (0.6, 1.2, 2.5, 5.0)
_ANATOMY_SIZE, _SHIFT_DOWN, _SHIFT_ACROSS = 32, 1, 3
_RECORD = np.dtype(
    [
        ("layering", "f4"),
        ("halves", "f4", (2, (1 + 2 * len(_SCALES)) * (len(_DEPTHS) - 1))),
        ("anatomy", "f4", (_ANATOMY_SIZE, _ANATOMY_SIZE)),
    ]
)
# Ultrasound changes faster with depth than across. The log of that ratio is rarely under this on a
# scan, and rarely over it on a mammogram, whose outline would otherwise join it to other women's.
_LEAST_LAYERING = 0.3
_SMALLEST_SIDE, _FEWEST_SCANS = 64, 12
_SHRINKAGE, _AXES, _NEIGHBOURS = 0.3, 50, 8
# The mean similarity of a sweep's frames, and the overlap without which a pair is dissimilar.
_LEAST_SIMILARITY, _LEAST_OVERLAP = 0.55, 0.1
_ROWS_AT_ONCE, _LARGEST_CLUSTER = 512, 2000


def sweep_groups(infos: Sequence[ImageInfo], groups: np.ndarray) -> np.ndarray:
    """`groups`, with those joined that show one sweep."""
    rows = np.flatnonzero(
        [
            min(i.height, i.width) >= _SMALLEST_SIDE and i.modality in (None, "US", "OT")
            for i in infos
        ]
    )
    records = np.array(list(in_parallel(_record, [infos[row] for row in rows.tolist()])), _RECORD)
    is_scan = records["layering"] > _LEAST_LAYERING
    if is_scan.sum() < max(_FEWEST_SCANS, len(rows) / 4):
        return groups
    # By content, so that the result does not depend on the files' names or order.
    order = np.argsort([infos[row].digest for row in rows[is_scan]], kind="stable")
    rows, records = rows[is_scan][order], records[is_scan][order]
    profiles = _whitened(records["halves"].astype(float))
    anatomy = records["anatomy"] - records["anatomy"].mean(axis=0)

    sweeps = np.arange(len(infos))
    for members in _neighbourhoods(profiles, anatomy, groups[rows]):
        similarity = _similarity(profiles, anatomy, members, members)
        similarity[groups[rows[members]][:, None] == groups[rows[members]]] = 1
        # Averaging keeps one chance similarity from chaining two women's sweeps together.
        tree = linkage(squareform(1 - similarity, checks=False).clip(0), "average")
        clusters = fcluster(tree, 1 - _LEAST_SIMILARITY, "distance")
        firsts = np.unique(clusters, return_index=True)[1]
        sweeps[rows[members]] = rows[members[firsts[clusters - 1]]]
    return merge_groupings(groups, sweeps)


def _record(info: ImageInfo) -> np.ndarray:
    return cached_array(
        cache_path(info.digest, "sweep.npy", (__name__,)), lambda: _describe(thumbnail(info))
    )


def _describe(image: np.ndarray) -> np.ndarray:
    record, values = np.zeros((), _RECORD), image.astype(np.float32)
    half = _blur(resize(values, len(values) // 2 + 2, values.shape[1] // 2 + 2), 0.7)
    down, across = (np.abs(np.diff(half, axis=axis)).mean() + 1e-3 for axis in (0, 1))
    record["layering"] = np.log(down / across)
    if record["layering"] <= _LEAST_LAYERING:
        return record

    scan = resize(values, int(_DEPTHS[-1]), 256)
    level = np.log(_blur(scan, 3) + 8)
    maps = [np.log(scan + 8)] + [
        np.log(_blur(np.abs(cv2.Sobel(_blur(scan, scale), -1, dx, 1 - dx)), 1.5) + 0.5) - level
        for scale in _SCALES
        for dx in (1, 0)
    ]
    by_row = np.array(maps)[:, :, 16:-16].reshape(len(maps), len(scan), 2, -1).mean(axis=3)
    by_band = np.add.reduceat(by_row, _DEPTHS[:-1], axis=1) / np.diff(_DEPTHS)[:, None]
    record["halves"] = by_band.reshape(-1, 2).T
    small = resize(values, _ANATOMY_SIZE, _ANATOMY_SIZE)
    detail = small - _blur(small, 4)
    record["anatomy"] = detail / (_blur(np.abs(detail), 4) + 2)
    return record


def _whitened(halves: np.ndarray) -> np.ndarray:
    """Unit vectors along the directions in which scans differ more than their halves do."""
    whole = halves.mean(axis=1) - halves.mean(axis=(0, 1))
    spread = whole.std(axis=0) + 1e-6
    whole /= spread
    within = np.cov((halves[:, 0] - halves[:, 1]) / spread, rowvar=False)
    within += (_SHRINKAGE * np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    return _unit(whole @ scipy.linalg.eigh(whole.T @ whole, within)[1][:, -_AXES:])


def _neighbourhoods(profiles: np.ndarray, anatomy: np.ndarray, groups: np.ndarray) -> list:
    """The sets of scans that chains of similarities connect. No sweep reaches beyond one."""
    count, links = len(profiles), []
    views = profiles, _unit(anatomy.reshape(count, -1))
    for start in range(0, count, _ROWS_AT_ONCE):
        scores = (own[start : start + _ROWS_AT_ONCE] @ own.T for own in views)
        nearest = np.hstack([np.argpartition(-s, _NEIGHBOURS)[:, :_NEIGHBOURS] for s in scores])
        for row, others in enumerate(nearest, start):
            similarity = _similarity(profiles, anatomy, np.array([row]), others)[0]
            links += [(row, other) for other in others[similarity >= _LEAST_SIMILARITY]]
    ends = np.array([(0, 0), *links]).T
    linked = connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), False)
    joined = merge_groupings(linked[1], groups)
    sets = np.split(np.argsort(joined, kind="stable"), np.cumsum(np.bincount(joined))[:-1])
    parts = (p for own in sets for p in np.array_split(own, -(-len(own) // _LARGEST_CLUSTER)))
    return [own for own in parts if len(own) > 1]


def _similarity(
    profiles: np.ndarray, anatomy: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """(first, second), up to 1."""
    overlap = np.maximum(
        _overlap(anatomy[first], anatomy[second]), _overlap(anatomy[second], anatomy[first]).T
    )
    tissue = profiles[first] @ profiles[second].T
    tissue = np.where(overlap < _LEAST_OVERLAP, tissue.clip(max=0.5), tissue)
    # A very close overlap needs no more.
    return np.maximum((2 * tissue + overlap) / 3, overlap - 0.2)


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The highest correlation of the middle of each of `first` with a shifted `second`."""
    middle = first[:, _SHIFT_DOWN:-_SHIFT_DOWN, _SHIFT_ACROSS:-_SHIFT_ACROSS]
    views = np.lib.stride_tricks.sliding_window_view(second, middle.shape[1:], axis=(1, 2))
    scores = _unit(middle.reshape(len(first), -1)) @ _unit(views.reshape(-1, middle[0].size)).T
    return scores.reshape(len(first), len(second), -1).max(axis=2)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)
