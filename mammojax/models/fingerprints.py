"""Recognising copies of a model's training samples, without keeping the samples.

An image leaves the signs of its grain at 28 pixels, and the places of its local features with 80
bits for each. For rows, see `row_copies`.
"""

import itertools
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from mammojax.data.dataset import Dataset
from mammojax.data.identity import duplicates
from mammojax.data.identity.alignment import mirrored
from mammojax.data.images.collection import ImageInfo, resize, thumbnail
from mammojax.data.tables.features import Features
from mammojax.models.row_copies import Copies, find_row_copies, row_fingerprints
from mammojax.parallel import in_parallel

_SKETCH_SIZE = 28
# Different images of MIAS or BUSI stay under 0.3. BreastMNIST's copies of BUSI exceed 0.6.
_LEAST_CORRELATION = 0.45
# A sketch with fewer signs than this could agree by chance, so it counts for less.
_FEWEST_SIGNS = 200
_RATIO_TEST = 0.9
_FEWEST_INLIERS = 10
# Of the area that an image's features span. Film labels, which mammograms share, span less.
_LEAST_SPAN = 0.15


def fingerprints(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Arrays to keep with a model that trained on `rows`."""
    if isinstance(dataset.inputs, Features):
        return row_fingerprints(dataset.inputs.values[rows], dataset.groups[rows])
    infos = [dataset.inputs.infos[row] for row in rows]
    points = [duplicates.keypoints(info) for info in infos]
    return {
        "hashes": image_hashes(infos),
        "sketches": np.concatenate([_sketches(info) for info in infos]),
        "counts": np.array([len(own) for own in points]),
        "places": np.concatenate([own["place"] for own in points]).astype(np.float16),
        "bits": np.concatenate([_packed(own["descriptor"]) for own in points]),
    }


def image_hashes(infos: Sequence[ImageInfo]) -> np.ndarray:
    """Equal for equal pixels."""
    return np.array([int(info.digest[:16], 16) for info in infos], np.uint64)


def find_copies(kept: Mapping[str, np.ndarray], dataset: Dataset) -> Copies:
    """Whether each sample of `dataset` is a copy of one behind the `fingerprints`."""
    if isinstance(dataset.inputs, Features):
        return find_row_copies(kept, dataset.inputs.values)

    # An augmented copy goes where its original does.
    searched, member_of = np.unique(dataset.originals, return_inverse=True)
    infos = [dataset.inputs.infos[row] for row in searched]
    sketches = _unit(np.concatenate([_sketches(info) for info in infos]))
    correlations = duplicates.best_by_sketch(sketches, _unit(kept["sketches"]))[1]
    found = correlations.reshape(len(infos), -1).max(axis=1) > _LEAST_CORRELATION
    found |= np.isin(image_hashes(infos), kept["hashes"])
    found |= _share_features(kept, infos, found)
    return Copies(found[member_of], [])


def _sketches(info: ImageInfo) -> np.ndarray:
    """For the image, and for its central square, which is what many packaged sets keep."""
    whole = thumbnail(info).astype(np.float32)
    side = min(whole.shape)
    top, left = ((length - side) // 2 for length in whole.shape)
    sketches = []
    for view in (whole, whole[top : top + side, left : left + side]):
        small, curvature = resize(view, _SKETCH_SIZE, _SKETCH_SIZE), np.array([1.0, -2.0, 1.0])
        # Curvature along both axes at once is blind to outlines, which different breasts share.
        grain = cv2.sepFilter2D(small, -1, curvature, curvature)
        inside = cv2.erode(small, np.ones((3, 3))) > 8
        sketches.append(np.sign(grain) * (np.abs(grain) > 0.3) * inside)
    return np.array(sketches, np.int8)


def _unit(signs: np.ndarray) -> np.ndarray:
    values = signs.astype(np.float32)
    return values / np.maximum(
        np.linalg.norm(values, axis=(1, 2), keepdims=True), _FEWEST_SIGNS**0.5
    )


def _packed(descriptors: np.ndarray) -> np.ndarray:
    return np.packbits(duplicates.hashed(descriptors), axis=1)


def _share_features(
    kept: Mapping[str, np.ndarray], infos: list[ImageInfo], known: np.ndarray
) -> np.ndarray:
    """Whether an image's local features can be laid over those of a training image."""
    ends = np.cumsum(kept["counts"])[:-1]
    places, bits = np.split(kept["places"].astype(np.float32), ends), np.split(kept["bits"], ends)

    def views(info: ImageInfo) -> list[tuple[np.ndarray, np.ndarray]]:
        own = duplicates.keypoints(info)
        return [
            (own["place"], _packed(own["descriptor"])),
            (own["place"] * np.array([-1, 1], np.float32), _packed(mirrored(own["descriptor"]))),
        ]

    def words(packed: np.ndarray) -> np.ndarray:
        return duplicates.words_of(np.unpackbits(packed, axis=1))

    described = list(in_parallel(views, infos, "Describing images"))
    plain, mirror = ([words(own[side][1]) for own in described] for side in (0, 1))
    nominees = duplicates.best_by_words(plain, mirror, [words(own) for own in bits])

    def is_copy(row: int) -> bool:
        pairs = itertools.product(nominees[row][nominees[row] >= 0], described[row])
        return known[row] or any(
            _overlap(own[0], own[1], places[other], bits[other]) for other, own in pairs
        )

    return np.array(list(in_parallel(is_copy, range(len(infos)), "Comparing images")))


def _overlap(
    places: np.ndarray, bits: np.ndarray, other_places: np.ndarray, other_bits: np.ndarray
) -> bool:
    if min(len(places), len(other_places)) < _FEWEST_INLIERS:
        return False
    distances, nearest = cv2.batchDistance(
        bits, other_bits, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    best: np.ndarray = nearest[:, 0]
    clear = np.flatnonzero(distances[:, 0] < _RATIO_TEST * distances[:, 1])
    # SIFT may describe one place twice, which is no more evidence.
    for matched in (other_places[best], places):
        clear = clear[np.unique(matched[clear], axis=0, return_index=True)[1]]
    if len(clear) < _FEWEST_INLIERS:
        return False
    source, target = places[clear], other_places[best[clear]]
    _, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2.5, maxIters=1000)
    if inliers is None or inliers.sum() < _FEWEST_INLIERS:
        return False
    spans = (
        _area(matched[inliers[:, 0] > 0]) / max(_area(whole), 1)
        for matched, whole in ((source, places), (target, other_places))
    )
    return max(spans) > _LEAST_SPAN


def _area(places: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(np.ascontiguousarray(places)))
