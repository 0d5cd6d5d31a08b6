"""Time the segmentation pipeline beside SciPy, scikit-fuzzy and scikit-image.

python benchmarks/imaging.py MIAS_FOLDER [FILMS_FOR_THE_PEER]

Both start from a decoded 1024 x 1024 film. Both filter it, mask the breast, cluster its pixels into
four, find ten seeds, grow them and measure their texture; both look for shapes on a 256-pixel copy.
The peer is spared the muscle, the run lengths and the measures of shape, and finds its seeds by
scikit-image's difference of Gaussians. Its c-means stops at scikit-fuzzy's customary error, 0.005.
"""

import sys
import time
from pathlib import Path

import numpy as np
import skfuzzy
from common import print_header, print_row, print_setting
from scipy import ndimage
from skimage import feature, measure, segmentation, transform

from mammojax import imaging
from mammojax.data import read_image

CLUSTERS, LEVELS, SHRINK = 4, 16, 4
PROPERTIES = ("contrast", "energy", "homogeneity", "entropy", "correlation")


def c_means(pixels: np.ndarray) -> np.ndarray:
    return np.sort(skfuzzy.cmeans(pixels[None], CLUSTERS, 2, 0.005, 1000, seed=0)[0][:, 0])


def peer(film: np.ndarray, all_pixels: bool) -> list[list[float]]:
    filtered = ndimage.median_filter(film, 3)
    small = transform.downscale_local_mean(filtered, SHRINK)
    objects = measure.label(ndimage.binary_opening(small > 0.06, iterations=10))
    breast = ndimage.binary_fill_holes(objects == 1 + np.bincount(objects.ravel())[1:].argmax())
    centres = c_means(filtered[enlarged(breast)] if all_pixels else small[breast])
    smooth = ndimage.gaussian_filter(small, 1)
    slope = ndimage.gaussian_gradient_magnitude(small, 1)
    blobs = feature.blob_dog(small * breast, 3, 13, sigma_ratio=2**0.5, threshold=0.002)
    rows = []
    for y, x, sigma in blobs[: imaging.MOST_REGIONS].astype(int):
        window = tuple(slice(max(0, at - 3 * sigma), at + 3 * sigma + 1) for at in (y, x))
        seed, patch = (y - window[0].start, x - window[1].start), smooth[window]
        thresholds = imaging.threshold_ladder(centres, small.max())
        stages = [
            segmentation.flood(patch >= threshold, seed, connectivity=1)
            for threshold in [*thresholds[thresholds < patch[seed]], patch[seed]]
        ]
        region = max(stages, key=lambda s: slope[window][s & ~ndimage.binary_erosion(s)].mean())
        pixels = filtered[tuple(slice(s.start * SHRINK, s.stop * SHRINK) for s in window)]
        quantised = np.digitize(pixels, np.linspace(pixels.min(), pixels.max(), LEVELS))
        angles = np.arange(4) * np.pi / 4
        pairs = feature.graycomatrix(quantised * enlarged(region), [1], angles, LEVELS + 1, True)
        rows.append([feature.graycoprops(pairs[1:, 1:], name).mean() for name in PROPERTIES])
    return rows


def enlarged(mask: np.ndarray) -> np.ndarray:
    return mask.repeat(SHRINK, axis=0).repeat(SHRINK, axis=1)


def seconds(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def ours(films) -> list[np.ndarray]:
    return [found.features() for found in imaging.segment(films)]


def main(folder: Path, count: int) -> None:
    print_setting("scipy", "scikit-fuzzy", "scikit-image")
    paths = sorted(folder.glob("mdb*.pgm"))
    total = seconds(ours, map(read_image, paths))
    print(f"All {len(paths)} films, with decoding and compilation: {total:.1f} s\n")

    films = [read_image(paths[int(i)]) for i in np.linspace(0, len(paths) - 1, count)]
    own = min(seconds(ours, films) for _ in range(3)) / count
    print_header("Pipeline", "Seconds per film", "Ratio")
    print_row("mammojax", f"{own:.3f}", "")
    for name, all_pixels in {"Peer": True, "Peer, clustering 1 pixel in 16": False}.items():
        theirs = sum(seconds(peer, film, all_pixels) for film in films) / count
        print_row(name, f"{theirs:.3f}", f"{theirs / own:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8)
