"""A transformer's tokens for each image's harmonised view, in a byte for each number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from mammojax.data.images.collection import ImageArray, resize
from mammojax.errors import InputError
from mammojax.features.cached import FEW_IMAGES, OnDisk, entry_paths, fill_entries
from mammojax.features.frozen import FrozenBackbone, fastest_dtype
from mammojax.imaging.harmonising import MODALITIES, Frame, Harmonised, harmonise
from mammojax.imaging.harmonising.variation import varied
from mammojax.networks.backbones import from_json
from mammojax.networks.backbones.vit import VisionTransformer
from mammojax.networks.backbones.weights import Pretrained, Weights
from mammojax.parallel import in_parallel

# The most detail whose tokens, from two layers of DINOv2-small, stay under a megabyte.
_ACCELERATED_MAMMOGRAM = 616, 336
_LEAST_AT_ONCE = 32
_DICOM_MODALITIES = {"MG": "mammogram", "US": "ultrasound"}


@dataclass(frozen=True)
class View:
    """What a backbone is shown, and what is kept of it.

    Attributes:
        mammogram, other: a view's height and width, which are rounded down to whole patches.
        layers: the blocks whose tokens are kept, as shares of the depth.
        modality: of all images; or "auto", for that of each image's header or else its pixels.
        dtype: of the matrix products; or "auto", for the faster one on this machine.
    """

    mammogram: tuple[int, int] = (504, 280)
    other: tuple[int, int] = (280, 280)
    layers: tuple[float, ...] = (0.75, 1.0)
    modality: str = "auto"
    dtype: str = "auto"

    @classmethod
    def for_device(cls, **fields: Any) -> Self:
        """With what suits this machine spelt out, so that a saved model computes alike anywhere."""
        if jax.default_backend() != "cpu":
            fields.setdefault("mammogram", _ACCELERATED_MAMMOGRAM)
        view = cls(**fields)
        return replace(view, dtype=fastest_dtype()) if view.dtype == "auto" else view

    def shapes(self, patch: int) -> dict[str, tuple[int, int]]:
        if min(*self.mammogram, *self.other) < patch:
            raise InputError(f"A view must be at least {patch} pixels a side for this backbone.")
        sizes = {own: self.mammogram if own == "mammogram" else self.other for own in MODALITIES}
        return {own: (h - h % patch, w - w % patch) for own, (h, w) in sizes.items()}


def harmonised_views(
    images: np.ndarray | ImageArray, view: View, patch: int = 14, variant: int = 0
) -> list[Harmonised]:
    """A data set's images are read from their files, at their own size."""
    shapes, forced = view.shapes(patch), None if view.modality == "auto" else view.modality

    def of(row: int) -> Harmonised:
        pixels, modality, aspect = original_image(images, row)
        own = harmonise(pixels, shapes, forced or modality, aspect, flipped=bool(variant))
        return varied(own) if variant else own

    rows = range(len(images))
    return list(in_parallel(of, rows) if len(rows) > FEW_IMAGES else map(of, rows))


def original_image(
    images: np.ndarray | ImageArray, row: int
) -> tuple[np.ndarray, str | None, float]:
    """Its pixels, and the modality and pixel aspect that its header gives."""
    if not isinstance(images, ImageArray) or images.originals is None:
        return np.asarray(images[row : row + 1])[0], None, 1.0
    source, info = images.originals[row].source, images.originals[row].info
    pixels = source.decode().pixels * (images.gains[row] * 65535)
    return np.minimum(pixels, 1), _DICOM_MODALITIES.get(info.modality), info.pixel_aspect


def view_records(
    images: np.ndarray | ImageArray,
    network: VisionTransformer | str,
    weights: Weights,
    view: View,
    variant: int = 0,
) -> Sequence[np.ndarray]:
    """One record for each image, whose grid follows its modality. A data set's stay on disk.

    The fields are `tokens` (rows, columns, features) in int8, which `scale` and `offset` (features)
    restore; `summary`, the class token; `inside` (rows, columns), each patch's share of tissue;
    and those that `frame_of` reads.

    Args:
        network: or its `to_json`.
        variant: 1 for a flipped and `varied` view.
    """
    encoder = _Encoder(from_json(network) if isinstance(network, str) else network, weights, view)
    at_once = max(_LEAST_AT_ONCE, encoder.backbone.images_at_once)

    def load(some: np.ndarray | ImageArray) -> list[Harmonised]:
        return harmonised_views(some, view, encoder.network.patch, variant)

    if not isinstance(images, ImageArray) or len(images) <= FEW_IMAGES:
        parts = (images[start : start + at_once] for start in range(0, len(images), at_once))
        return [encoder.record(row) for part in parts for row in encoder(load(part))]
    kind = f"{Pretrained(encoder.network, weights).digest()} {view} {encoder.dtype} {variant}"
    headers = (
        [images.size] * len(images)
        if images.originals is None
        else [(own.info.modality, own.info.pixel_aspect) for own in images.originals]
    )
    paths = entry_paths(images, [f"{kind} {header}" for header in headers], __name__)
    fill_entries(paths, images, load, encoder, at_once, encoder.record)
    return OnDisk(paths)


def tokens_of(record: np.ndarray) -> np.ndarray:
    """float32 (rows, columns, features)."""
    return record["tokens"] * record["scale"] + record["offset"]


def frame_of(record: np.ndarray) -> Frame:
    modality = MODALITIES[int(record["modality"])]
    return Frame(modality, tuple(record["box"].tolist()), *record["turns"].tolist())


class _Encoder:
    """Views -> records, as rows of bytes of one length, which hosts can exchange."""

    def __init__(self, network: Any, weights: Weights, view: View) -> None:
        if not view.layers or not all(0 < share <= 1 for share in view.layers):
            raise InputError(f"Layers are shares of the depth, in (0, 1]; got {view.layers}.")
        *taps, last = sorted({max(1, round(share * network.depth)) for share in view.layers})
        self.network = network.clone(taps=tuple(taps), depth=last)
        self.dtype = fastest_dtype() if view.dtype == "auto" else view.dtype
        self.backbone = FrozenBackbone(self.network, weights, pooled=False, dtype=self.dtype)
        features, shapes = (len(taps) + 1) * network.width, view.shapes(network.patch)
        self.layouts = []
        for modality in MODALITIES:
            grid = tuple(side // network.patch for side in shapes[modality])
            fields: list[tuple] = [("modality", "u1"), ("turns", "?", 3), ("box", "f8", 4)]
            fields += [("scale", "f4", features), ("offset", "f4", features)]
            fields += [("summary", "f4", network.width), ("inside", "f4", grid)]
            self.layouts.append(np.dtype([*fields, ("tokens", "i1", (*grid, features))]))

    def record(self, row: np.ndarray) -> np.ndarray:
        layout = self.layouts[row[0]]
        return row[: layout.itemsize].view(layout).reshape(())

    def __call__(self, views: list[Harmonised]) -> np.ndarray:
        rows = np.zeros((len(views), max(layout.itemsize for layout in self.layouts)), np.uint8)
        rows[:, 0] = [MODALITIES.index(view.frame.modality) for view in views]
        for shape in {view.pixels.shape for view in views}:
            alike = [n for n, view in enumerate(views) if view.pixels.shape == shape]
            maps = self.backbone(np.stack([views[n].pixels for n in alike]))
            for n, own in zip(alike, maps, strict=True):
                self._fill(self.record(rows[n]), views[n], own)
        return rows

    def _fill(self, record: np.ndarray, view: Harmonised, maps: np.ndarray) -> None:
        grid, width, frame = record["inside"].shape, self.network.width, view.frame
        maps = maps.reshape(*grid, -1)
        tokens = maps[..., :-width]
        lowest, highest = tokens.min(axis=(0, 1)), tokens.max(axis=(0, 1))
        record["offset"], record["scale"] = (lowest + highest) / 2, (highest - lowest) / 254 + 1e-6
        record["tokens"] = np.rint((tokens - record["offset"]) / record["scale"]).clip(-127, 127)
        record["summary"] = maps[0, 0, -width:]
        record["inside"] = resize(view.tissue.astype(np.float32), *grid)
        record["box"] = frame.box
        record["turns"] = frame.mirrored, frame.upside_down, frame.inverted
