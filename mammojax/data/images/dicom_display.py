"""From a DICOM's stored values to the picture that a viewer shows (PS3.3 C.11)."""

import functools
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from mammojax.data.images.dicom import frames, is_raw, origin, other_kind
from mammojax.data.images.dicom_codecs import stored_values
from mammojax.data.images.picture import (
    Picture,
    check_size,
    from_array,
    range_without_outliers,
    subsample,
)
from mammojax.errors import InputError

Curve = Callable[[np.ndarray], np.ndarray]


def decode_dicom(file: BinaryIO) -> Picture:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if frames(header) > 1:
        raise InputError("holds several frames; only single images are supported")
    if "Rows" not in header or "Columns" not in header:
        kind = other_kind(header)
        raise InputError(f"{kind} hold no image" if kind else "not a DICOM image, or cut short")
    check_size(header.Rows, header.Columns)
    file.seek(0)
    dicom = pydicom.dcmread(file, force=True)
    stored = stored_values(dicom)
    bits = int(dicom.get("BitsStored") or dicom.BitsAllocated)
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dicom)
        picture = from_array(colours, int(np.iinfo(colours.dtype).max))
    elif stored.ndim == 3:
        picture = from_array(stored, 2**bits - 1)
    else:
        picture = Picture(_displayed(stored, dicom, bits), bits)
    return picture._replace(bits=bits, origin=origin(header))


def _displayed(stored: np.ndarray, dicom: Dataset, bits: int) -> np.ndarray:
    """The modality LUT, a window, the polarity, and black for padding."""
    modality = _modality_curve(dicom)
    inverted = (
        dicom.PhotometricInterpretation == "MONOCHROME1"
        or dicom.get("PresentationLUTShape") == "INVERSE"
    )
    if raw := is_raw(dicom):
        # Where the values rise with the beam, dense tissue is lowest.
        inverted = (dicom.get("PixelIntensityRelationshipSign") or (1 if inverted else -1)) > 0
        if inverted and dicom.get("PixelIntensityRelationship") != "LOG":
            modality = _logarithm

    def values_of(part: np.ndarray) -> np.ndarray:
        return modality(part[~_is_padding(part, dicom)])

    sample = values_of(subsample(stored))
    window = None if raw else next((w for w in _windows(dicom) if _is_usable(w, sample)), None)
    if window is None:
        low = high = 0.0
        if (raw or bits > 8) and sample.size:
            low, high = range_without_outliers(_mapped(modality, stored, dicom), gap=0.5)
        if low == high:  # Eight bits are display values already, and a flat image has no range.
            lowest = -(2 ** (bits - 1)) if stored.dtype.kind == "i" else 0
            low, high = sorted(modality(np.array([lowest, lowest + 2**bits - 1])))
        window = functools.partial(_between, low=low, high=high)

    def shown(part: np.ndarray) -> np.ndarray:
        grey = window(modality(part))
        grey = np.clip(1 - grey if inverted else grey, 0, 1)
        return np.where(_is_padding(part, dicom), 0, grey)

    return _looked_up(shown, stored)


def _mapped(curve: Curve, stored: np.ndarray, dicom: Dataset) -> np.ndarray:
    """The curve's values for all pixels but the padding."""
    return _looked_up(curve, stored[~_is_padding(stored, dicom)])


def _looked_up(curve: Curve, stored: np.ndarray) -> np.ndarray:
    """The curve in float32, through a look-up table, which saves several passes in float64."""
    if stored.itemsize > 2:
        return curve(stored).astype(np.float32)
    every_value = np.arange(256**stored.itemsize).astype(stored.dtype)
    return curve(every_value).astype(np.float32)[stored]


def _is_padding(stored: np.ndarray, dicom: Dataset) -> np.ndarray:
    ends = [*_numbers(dicom, "PixelPaddingValue"), *_numbers(dicom, "PixelPaddingRangeLimit")]
    if not ends:
        return np.zeros(stored.shape, bool)
    if stored.dtype.kind == "i":  # Some devices write a negative value as unsigned.
        ends = [end - 65536 if end > 32767 else end for end in ends]
    return (stored >= int(min(ends))) & (stored <= int(max(ends)))


def _modality_curve(dicom: Dataset) -> Curve:
    for place in _places(dicom, "PixelValueTransformationSequence"):
        if place.get("ModalityLUTSequence"):
            return functools.partial(_through_lut, place.ModalityLUTSequence[0])
        slopes, intercepts = _numbers(place, "RescaleSlope"), _numbers(place, "RescaleIntercept")
        if slopes or intercepts:
            slope, intercept = (slopes or [1.0])[0] or 1.0, (intercepts or [0.0])[0]
            return lambda stored: stored.astype(float) * slope + intercept
    return lambda stored: stored.astype(float)


def _logarithm(readings: np.ndarray) -> np.ndarray:
    """A beam falls exponentially with the tissue that it crosses."""
    return np.log(np.maximum(readings.astype(float), 1))


def _windows(dicom: Dataset) -> Iterator[Curve]:
    """Each VOI LUT and window that the file offers, the preferred one first."""
    for place in _places(dicom, "FrameVOILUTSequence"):
        for lut in place.get("VOILUTSequence") or []:
            if lut.get("LUTDescriptor") and lut.get("LUTData"):
                yield functools.partial(_through_lut, lut, scaled=True)
        function = str(place.get("VOILUTFunction")).upper()
        centres, widths = _numbers(place, "WindowCenter"), _numbers(place, "WindowWidth")
        for centre, width in zip(centres, widths, strict=False):
            if width > 0:
                yield functools.partial(_windowed, centre=centre, width=width, function=function)


def _is_usable(window: Curve, values: np.ndarray) -> bool:
    """Not if it leaves the picture flat, or its mid-tones almost wholly black or white."""
    if not values.size or not np.ptp(values):
        return True
    shown = window(values).clip(0, 1)
    inner = shown[(values > values.min()) & (values < values.max())]
    return np.ptp(shown) > 0.01 and (not inner.size or np.mean(abs(inner - 0.5) < 0.499) > 0.01)


def _windowed(values: np.ndarray, centre: float, width: float, function: str) -> np.ndarray:
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function == "LINEAR_EXACT":
        return (values - centre) / width + 0.5
    return (values - centre + 0.5) / max(width - 1, 1e-9) + 0.5


def _between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - low) / (high - low or 1)


def _through_lut(lut: Dataset, values: np.ndarray, scaled: bool = False) -> np.ndarray:
    entries, first, bits = lut.LUTDescriptor
    data = lut.LUTData
    if isinstance(data, bytes):
        data = np.frombuffer(data, "u1" if len(data) == entries else "<u2")
    table = np.array(data, float)
    if scaled:
        table /= max(2**bits - 1, table.max())
    return table.take((values.astype(float) - first).astype(int), mode="clip")


def _places(dicom: Dataset, sequence: str) -> Iterator[Dataset]:
    """Where a setting may stand: in an enhanced file's sequences, or at the top."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in dicom.get(groups) or []:
            yield from group.get(sequence) or []
    yield dicom


def _numbers(place: Dataset, keyword: str) -> list[float]:
    """An element's values. One that is empty or malformed has none, like one that is absent."""
    try:
        numbers = np.ravel(place.get(keyword, [])).astype(float)
    except (ValueError, TypeError):
        return []
    return numbers.tolist() if np.isfinite(numbers).all() else []
