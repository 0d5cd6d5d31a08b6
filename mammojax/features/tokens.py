"""The stateless part of `PatchClassifier`: a transformer's tokens for each patch of an image."""

from collections.abc import Sequence

import cv2
import numpy as np

from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError
from mammojax.features.cached import FEW_IMAGES, OnDisk, cached_files
from mammojax.features.frozen import FrozenBackbone
from mammojax.imaging import breast_mask
from mammojax.imaging.markings import without_markings
from mammojax.networks.backbones import from_json, to_json
from mammojax.networks.backbones.vit import VisionTransformer
from mammojax.networks.backbones.weights import Pretrained, Weights, load_backbone

# Tokens are taken at these shares of the depth, and after the last block.
_TAPS = (0.5, 0.75)
_FILM_TILES = (3, 2)


def load_transformer(source: str | None) -> tuple[str, Weights]:
    """The architecture and weights of a DINOv2 or ViT; by default, of DINOv2-small."""
    network, weights = load_backbone(source or "dinov2")
    if not isinstance(network, VisionTransformer):
        raise InputError(
            f"{source}: holds a {type(network).__name__}, but patch tokens need a DINOv2 or a ViT."
        )
    return to_json(network), weights


def token_records(
    images: np.ndarray | ImageArray,
    weights: Weights,
    films: bool,
    tile_size: int,
    dtype: str,
    architecture: str | None = None,
) -> Sequence[np.ndarray]:
    """One record for each image. Those of a data set's images stay on disk.

    A film is cropped to its breast and cut into tiles. Any other image is one tile, without its
    markings. The fields are `tokens` (rows, columns, features), `summary` (the mean class token),
    `inside` (rows, columns), and the crop's `box` (top, bottom, left, right) in the image.
    """
    network = from_json(architecture) if architecture else VisionTransformer()
    assert isinstance(network, VisionTransformer)
    taps = tuple(sorted({int(share * network.depth) for share in _TAPS} - {0}))
    network, patch, width = network.clone(taps=taps), network.patch, network.width
    if not (side := tile_size // patch):
        raise InputError(f"tile_size is {tile_size}; this backbone needs at least {patch}.")
    backbone = FrozenBackbone(network, weights, pooled=False, dtype=dtype)
    down, across = _FILM_TILES if films else (1, 1)
    grid = down * side, across * side
    fields = [("tokens", "f2", (*grid, (len(taps) + 1) * width)), ("summary", "f4", width)]
    fields += [("inside", "?", grid), ("box", "i4", 4)]

    def compute(batch: np.ndarray) -> np.ndarray:
        records, tiles = np.zeros(len(batch), fields), []
        for record, image in zip(records, batch, strict=True):
            view, inside, record["box"] = _view(image, films, [patch * n for n in grid])
            record["inside"] = resize(inside.astype(np.float32), *grid) > 0.5
            tiles += [tile for band in np.vsplit(view, down) for tile in np.hsplit(band, across)]
        maps = backbone(np.stack(tiles)).reshape(len(batch), down, across, side, side, -1)
        records["summary"] = maps[:, :, :, 0, 0, -width:].mean(axis=(1, 2))
        records["tokens"] = maps[..., :-width].swapaxes(2, 3).reshape(records["tokens"].shape)
        return records

    at_once = backbone.images_at_once // (down * across) or 1
    if isinstance(images, ImageArray) and len(images) > FEW_IMAGES:
        kind = f"tokens {Pretrained(network, weights).digest()} {grid} {dtype}"
        return OnDisk(cached_files(images, kind, compute, at_once))
    images, starts = np.asarray(images), range(0, len(images), at_once)
    return [record for start in starts for record in compute(images[start : start + at_once])]


def _view(image: np.ndarray, film: bool, shape: list[int]) -> tuple[np.ndarray, np.ndarray, tuple]:
    """What the backbone sees, and the breast's mask and box."""
    breast = breast_mask(image) if film else np.ones(image.shape, bool)
    breast |= not breast.any()
    left, top, width, height = cv2.boundingRect(breast.view(np.uint8))
    crop = np.s_[top : top + height, left : left + width]
    view = resize((image * breast)[crop], *shape)
    box = top, top + height, left, left + width
    return view if film else without_markings(view), breast[crop], box
