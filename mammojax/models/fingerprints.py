"""Recognising copies of a model's training samples, without keeping the samples.

An image leaves a perceptual hash (the signs of its curvature at 28 pixels), and the places of its
keypoints with an 80-bit hash of each. The search is that of `data.identity`, but with no pixels to
compare, a copy must show more matched keypoints. For rows, see `row_copies`.
"""

import itertools
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from mammojax.data.dataset import Dataset
from mammojax.data.identity.keypoints import (
    both_ways,
    clear_matches,
    hashed,
    image_words,
    keypoints,
    words_of,
)
from mammojax.data.identity.retrieval import best_by_descriptor, best_by_words
from mammojax.data.images.collection import ImageInfo, resize, thumbnail
from mammojax.models.row_copies import Copies, find_row_copies, row_fingerprints
from mammojax.parallel import in_parallel

_HASH_SIZE = 28
# Different images of MIAS or BUSI stay under 0.3. BreastMNIST's copies of BUSI exceed 0.6.
_LEAST_CORRELATION = 0.45
# A hash with fewer signs than this could agree by chance, so it counts for less.
_FEWEST_SIGNS = 200
_RATIO_TEST = 0.9
_FEWEST_INLIERS = 10
# Of the area that an image's keypoints span. Film labels, which mammograms share, span less.
_LEAST_SPAN = 0.15


def fingerprints(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Arrays to keep with a model that trained on `rows`."""
    if not dataset.inputs.has_images:
        return row_fingerprints(dataset.inputs.as_table().values[rows], dataset.groups[rows])
    infos = [dataset.inputs.infos[row] for row in rows]
    points = [keypoints(info) for info in infos]
    return {
        "hashes": image_hashes(infos),
        "sketches": np.concatenate([_perceptual_hashes(info) for info in infos]),
        "counts": np.array([len(own) for own in points]),
        "places": np.concatenate([own["place"] for own in points]).astype(np.float16),
        "bits": np.concatenate([np.packbits(hashed(own), axis=1) for own in points]),
    }


def joined(own: dict[str, np.ndarray], earlier: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The fingerprints of two sets of images. The `own` ones keep their places."""
    return {key: np.concatenate([values, earlier[key]]) for key, values in own.items()}


def image_hashes(infos: Sequence[ImageInfo]) -> np.ndarray:
    """Equal for equal pixels."""
    return np.array([int(info.digest[:16], 16) for info in infos], np.uint64)


def find_copies(kept: Mapping[str, np.ndarray], dataset: Dataset) -> Copies:
    """Whether each sample of `dataset` is a copy of one behind the `fingerprints`."""
    if not dataset.inputs.has_images:
        return find_row_copies(kept, dataset.inputs.as_table().values)

    # An augmented copy goes where its original does.
    searched, member_of = np.unique(dataset.originals, return_inverse=True)
    infos = [dataset.inputs.infos[row] for row in searched]
    hashes = _unit(np.concatenate([_perceptual_hashes(info) for info in infos]))
    correlations = best_by_descriptor(hashes, _unit(kept["sketches"]))[1]
    found = correlations.reshape(len(infos), -1).max(axis=1) > _LEAST_CORRELATION
    found |= np.isin(image_hashes(infos), kept["hashes"])
    found |= _share_keypoints(kept, infos, found)
    return Copies(found[member_of], [])


def _perceptual_hashes(info: ImageInfo) -> np.ndarray:
    """For the image, and for its central square, which is what many packaged sets keep."""
    whole = thumbnail(info).astype(np.float32)
    side = min(whole.shape)
    top, left = ((length - side) // 2 for length in whole.shape)
    hashes = []
    for view in (whole, whole[top : top + side, left : left + side]):
        small, curvature = resize(view, _HASH_SIZE, _HASH_SIZE), np.array([1.0, -2.0, 1.0])
        # Curvature along both axes at once is blind to outlines, which different breasts share.
        mixed = cv2.sepFilter2D(small, -1, curvature, curvature)
        inside = cv2.erode(small, np.ones((3, 3))) > 8
        hashes.append(np.sign(mixed) * (np.abs(mixed) > 0.3) * inside)
    return np.array(hashes, np.int8)


def _unit(signs: np.ndarray) -> np.ndarray:
    values = signs.astype(np.float32)
    return values / np.maximum(
        np.linalg.norm(values, axis=(1, 2), keepdims=True), _FEWEST_SIGNS**0.5
    )


def _share_keypoints(
    kept: Mapping[str, np.ndarray], infos: list[ImageInfo], known: np.ndarray
) -> np.ndarray:
    """Whether an image's keypoints can be registered with those of a training image."""
    ends = np.cumsum(kept["counts"])[:-1]
    places = np.split(kept["places"].astype(np.float32), ends)
    bits = np.split(np.unpackbits(kept["bits"], axis=1), ends)

    plain, mirrored = zip(*in_parallel(image_words, infos, "Describing images"), strict=True)
    candidates = best_by_words(plain, mirrored, [words_of(own) for own in bits])

    def is_copy(row: int) -> bool:
        views = [(own["place"], hashed(own)) for own in both_ways(keypoints(infos[row]))]
        pairs = itertools.product(views, candidates[row][candidates[row] >= 0])
        return known[row] or any(
            _overlap(own[0], own[1], places[other], bits[other]) for own, other in pairs
        )

    return np.array(list(in_parallel(is_copy, range(len(infos)), "Comparing images")))


def _overlap(
    places: np.ndarray, bits: np.ndarray, other_places: np.ndarray, other_bits: np.ndarray
) -> bool:
    if min(len(places), len(other_places)) < _FEWEST_INLIERS:
        return False
    rows, nearest = clear_matches(bits, other_bits, _RATIO_TEST)
    pairs = np.stack([places[rows], other_places[nearest]])
    for side in (1, 0):  # SIFT may describe one place twice, which is no more evidence.
        pairs = pairs[:, np.unique(pairs[side], axis=0, return_index=True)[1]]
    source, target = np.ascontiguousarray(pairs)
    if len(source) < _FEWEST_INLIERS:
        return False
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
