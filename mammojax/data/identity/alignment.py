"""Whether two thumbnails show the same picture: register them, and compare their textures."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from mammojax.data.identity.keypoints import Keypoints, blur, both_ways, clear_matches
from mammojax.data.images.collection import resize

_DESCRIPTOR_SIZE = 24
_RATIO_TEST = 0.85
_FEWEST_INLIERS = 5
_LEAST_OVERLAP = 0.3
# Correlations of texture: different mammograms stay under 0.3, and augmented copies over 0.7.
_LEAST_AGREEMENT = 0.5
# Few pixels agree by chance, so Fisher's z times the root of their number must also reach this.
_LEAST_EVIDENCE = 30


class Described(NamedTuple):
    points: Keypoints
    descriptor: np.ndarray
    image: Callable[[], np.ndarray]
    """Loads the thumbnail, which most pairs do without."""


def texture(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fine detail at even contrast, and where the image has any."""
    values = image.astype(np.float32)
    detail = blur(values, 0.8) - blur(values, 2.0)
    strength = cv2.blur(np.abs(detail), (7, 7))
    return detail / (strength + 0.1), (strength > 0.1) & (image > 8)


def global_descriptor(image: np.ndarray) -> np.ndarray:
    """The texture of a tiny copy, at unit length."""
    small = texture(resize(image, _DESCRIPTOR_SIZE, _DESCRIPTOR_SIZE))[0]
    return small / (np.linalg.norm(small) + 1e-6)


def same_picture(a: Described, b: Described) -> bool:
    return any(_agree(a.image(), b.image(), overlay) for overlay in _overlays(a, b))


def _overlays(a: Described, b: Described) -> Iterator[np.ndarray]:
    """Affine maps from places in `a` to places in `b` that are worth a try."""
    if min(len(a.points), len(b.points)) >= _FEWEST_INLIERS:
        for mirror in (False, True):
            fitted = _fit_overlay(a.points, b.points, mirror)
            if fitted is not None:
                yield fitted

    # Corner on corner, either way up and round, for images that give too few keypoints.
    similarity = {
        (x, y): np.vdot(a.descriptor, b.descriptor[::y, ::x]) for x in (1, -1) for y in (1, -1)
    }
    signs = max(similarity, key=lambda key: similarity[key])
    if similarity[signs] > 0.5:
        a_size, b_size = (np.array(own.image().shape[::-1]) for own in (a, b))
        scale = np.array(signs) * b_size / a_size
        yield np.column_stack([np.diag(scale), (b_size - 1) / 2 - scale * (a_size - 1) / 2])


def _fit_overlay(a: Keypoints, b: Keypoints, mirror: bool) -> np.ndarray | None:
    own = both_ways(a)[1] if mirror else a
    rows, nearest = clear_matches(own["descriptor"], b["descriptor"], _RATIO_TEST**2)
    nearest, first = np.unique(nearest, return_index=True)
    if len(nearest) < _FEWEST_INLIERS:
        return None
    source, target = a["place"][rows[first]], b["place"][nearest]
    _, inliers = cv2.estimateAffinePartial2D(
        own["place"][rows[first]], target, ransacReprojThreshold=5, maxIters=300, refineIters=0
    )
    if inliers is None or inliers.sum() < _FEWEST_INLIERS:
        return None
    # A full affine map also follows a change of proportions.
    fitted, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2, maxIters=300)
    if fitted is None or not np.isfinite(fitted).all():
        return None
    stretches = np.linalg.svd(fitted[:, :2], compute_uv=False)
    return fitted if stretches[1] > 0.25 and stretches[0] < min(10, 2 * stretches[1]) else None


def _agree(a: np.ndarray, b: np.ndarray, overlay: np.ndarray) -> bool:
    """Whether the two textures correlate where both have any."""
    scale = np.sqrt(abs(np.linalg.det(overlay[:, :2])))
    if scale < 1:  # Compare at the coarser resolution.
        a, b, overlay, scale = b, a, cv2.invertAffineTransform(overlay), 1 / scale
    if scale > 1.5:
        b = blur(b, scale / 2.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    (first, in_first), (second, in_second) = (
        texture(a),
        texture(cv2.warpAffine(b, overlay, a.shape[::-1], flags=flags)),
    )
    shared = in_first & in_second
    count = shared.sum()
    if count < max(200, _LEAST_OVERLAP * min(in_first.sum(), (b > 8).sum() / scale**2)):
        return False
    x, y = first[shared], second[shared]
    correlation = (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())
    return bool(correlation > max(_LEAST_AGREEMENT, np.tanh(_LEAST_EVIDENCE / np.sqrt(count))))
