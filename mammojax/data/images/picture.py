"""A decoded image, and the scale from its stored values to black and white."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mammojax.errors import InputError

MAX_PIXELS = 100_000_000
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"

_USUAL_DEPTHS = (8, 10, 12, 14, 16)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Channels this far apart, as a share of white, are more than a tint or JPEG noise.
_CLEAR_COLOUR = 0.15


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """What a DICOM header says of where an image comes from. Names and ids are digests.

    Attributes:
        keys: clues to identity, under "PatientID", "PatientName" (with the birth date),
            "StudyInstanceUID" and "AccessionNumber". An empty value or a placeholder gives none.
        device: manufacturer, model and station.
        site: the institution.
        laterality, view: such as "L" and "MLO".
        pixel_aspect: a pixel's height over its width.
    """

    keys: Mapping[str, str] = field(default_factory=dict, hash=False)
    device: str | None = None
    site: str | None = None
    modality: str | None = None
    laterality: str = ""
    view: str = ""
    pixel_aspect: float = 1.0


class Picture(NamedTuple):
    pixels: np.ndarray
    """float32 (height, width), from 0 for black to 1 for white. Only hot pixels lie above."""
    bits: int
    """The depth that the file stores."""
    guessed_depth: int | None = None
    """The bits that `pixels` were scaled by, where the file does not state them."""
    colour: float = 0.0
    """The share of pixels that were clearly coloured."""
    origin: Origin = Origin()


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(TOO_LARGE)


def subsample(values: np.ndarray) -> np.ndarray:
    """An even grid of at most 256 x 256 pixels."""
    return values[:: len(values) // 256 + 1, :: values.shape[1] // 256 + 1]


def from_array(values: np.ndarray, maximum: int | None = None) -> Picture:
    """(height, width[, channels]) values whose white is `maximum`, or is to be guessed."""
    if values.ndim == 3 and values.shape[2] in (2, 4):
        opaque = from_array(values[..., :-1], maximum)
        # Transparency shows the black of a viewer's background.
        opacity = values[..., -1] / np.float32(maximum or np.iinfo(values.dtype).max)
        return opaque._replace(pixels=opaque.pixels * opacity)

    bits = maximum.bit_length() if maximum else 8 * values.itemsize
    depth, colour = None, 0.0
    if maximum is None:
        maximum, depth = (255, None) if values.dtype == np.uint8 else _guessed_white(values)
    if values.ndim == 3:
        if all(np.array_equal(values[..., 0], plane) for plane in np.moveaxis(values, 2, 0)[1:]):
            values = values[..., 0]
        else:
            colour = float(np.mean(np.ptp(subsample(values), axis=2) > _CLEAR_COLOUR * maximum))
            values = values @ _LUMA
    pixels = np.divide(values, maximum, dtype=np.float32)
    return Picture(pixels if depth else np.minimum(pixels, 1, out=pixels), bits, depth, colour)


def _guessed_white(values: np.ndarray) -> tuple[int, int | None]:
    """White, and its depth if a brighter picture from the same device might show a greater one."""
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= 65535:
        raise InputError(f"its values run from {low} to {high}, outside 0 to 65535")
    if values.dtype.kind in "fb" and high <= 1:
        return 1, None
    if high and not (values[::16] % 257).any() and not (values % 257).any():
        return 65535, None  # Eight bits stretched to sixteen.
    _, high = range_without_outliers(values, gap=0.05)
    if values.dtype.kind == "f" and high <= 1:
        return 1, None
    depth = next(bits for bits in _USUAL_DEPTHS if high < 2**bits)
    return 2**depth - 1, depth


def depth_gain(guessed_depth: int | None, depth: int | None) -> float:
    """What brings pixels from their guessed depth to a data set's, if both are given."""
    return (2**guessed_depth - 1) / (2**depth - 1) if guessed_depth and depth else 1.0


def range_without_outliers(values: np.ndarray, gap: float) -> tuple[float, float]:
    """The lowest and highest value, but for hot and dead pixels.

    Those are at most a thousandth of the pixels (or eight) at each end, and lie beyond an empty
    stretch of more than `gap` times the range of the rest. So a continuous tail is kept whole.
    """
    ordered = np.sort(values, axis=None)
    few = min(max(8, len(ordered) // 1000), len(ordered) // 16)
    darkest, brightest = ordered[few::-1].astype(float), ordered[-few - 1 :].astype(float)
    widest = gap * (brightest[0] - darkest[0]) or np.inf

    def end(tail: np.ndarray) -> float:
        return float(tail[np.append(np.abs(np.diff(tail)) > widest, True).argmax()])

    return end(darkest), end(brightest)
