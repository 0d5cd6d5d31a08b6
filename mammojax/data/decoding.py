"""An image file as the grey picture that a viewer would show."""

import hashlib
import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from mammojax.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset as Dicom

MAX_PIXELS = 100_000_000
DICOM_SUFFIXES = (".dcm", ".dicom")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".tif", ".tiff", ".bmp", *DICOM_SUFFIXES)

_USUAL_DEPTHS = (8, 10, 12, 14, 16)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TIFF_BITS, _TIFF_PHOTOMETRIC = 258, 262


class Picture(NamedTuple):
    pixels: np.ndarray
    """float32 (height, width) in [0, 1]."""
    guessed_depth: int | None = None
    """The bits that `pixels` were scaled by, where the file does not state them."""
    patient: str | None = None
    """A digest of a DICOM's patient id."""


def read_image(path: str | Path) -> np.ndarray:
    """A PNG, JPEG, PGM, TIFF, BMP or DICOM file as displayed: float32 (height, width) in [0, 1].

    A 16-bit file that does not state its depth takes the smallest of 8, 10, 12, 14 and 16 bits
    that holds its values.
    """
    try:
        return decode(Path(path)).pixels
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def is_dicom(file: BinaryIO) -> bool:
    found = file.read(132)[128:] == b"DICM"
    file.seek(0)
    return found


def decode(source: Path | bytes) -> Picture:
    """Decode a file or its content. An error gives the cause; the caller adds the name."""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            named_dicom = isinstance(source, Path) and source.suffix.lower() in DICOM_SUFFIXES
            return _decode_dicom(file) if named_dicom or is_dicom(file) else _decode_raster(file)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError("not an image of a known format") from error
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        raise InputError(f"cannot be decoded ({' '.join(str(error).split())[:200]})") from error


def from_array(values: np.ndarray, maximum: int | None = None) -> Picture:
    """(height, width[, channels]) values whose white is `maximum`, or is to be guessed."""
    if values.ndim == 3 and values.shape[2] in (2, 4):
        colour = from_array(values[..., :-1], maximum)
        # Transparency shows the black of a viewer's background.
        opacity = values[..., -1] / np.float32(np.iinfo(values.dtype).max)
        return colour._replace(pixels=colour.pixels * opacity)

    depth = None
    if values.dtype == np.uint8:
        maximum = maximum or 255
    elif maximum is None:
        low, high = values.min(), values.max()
        if not 0 <= low <= high <= 65535:
            raise InputError(f"its values run from {low} to {high}, outside 0 to 65535")
        if values.dtype.kind in "fb" and high <= 1:
            maximum = 1
        elif high and not (values[::16] % 257).any() and not (values % 257).any():
            maximum = 65535  # Eight bits stretched to sixteen.
        else:
            depth = next(bits for bits in _USUAL_DEPTHS if high < 2**bits)
            maximum = 2**depth - 1
    if values.ndim == 3:
        is_grey = all(
            np.array_equal(values[..., 0], plane) for plane in np.moveaxis(values, 2, 0)[1:]
        )
        values = values[..., 0] if is_grey else values @ _LUMA
    pixels = np.divide(values, maximum, dtype=np.float32)
    return Picture(np.minimum(pixels, 1, out=pixels), depth)


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise Image.DecompressionBombError


def _decode_raster(file: BinaryIO) -> Picture:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(file, formats=["PNG", "JPEG", "PPM", "TIFF", "BMP"])
    _check_size(image.height, image.width)
    codec, _, offset, layout = image.tile[0]
    if codec == "ppm" and image.mode in ("L", "I"):
        # Pillow rescales a PGM of unusual depth pixel by pixel, in Python.
        maximum = int(layout[-1])  # type: ignore[index]
        file.seek(offset)
        values = np.frombuffer(
            file.read(), ">u2" if maximum > 255 else "u1", image.height * image.width
        )
        return from_array(values.reshape(image.height, image.width), maximum)

    tags = getattr(image, "tag_v2", {})
    if tags and _has_second_page(image):
        raise InputError("holds several pages; save each as a file of its own")
    is_deep_colour = (
        ";16" in str(layout) and image.mode in ("RGB", "RGBA") and image.format != "BMP"
    )
    if is_deep_colour:
        # Pillow keeps only the high byte of 16-bit colour.
        image.load()
        file.seek(0)
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
        return from_array(np.asarray(cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)))

    ImageOps.exif_transpose(image, in_place=True)
    if not image.mode.startswith(("I", "F")):
        plain = image.mode in ("L", "LA", "RGB", "RGBA")
        return from_array(np.asarray(image if plain else image.convert("RGBA")))
    values = np.asarray(image)
    if tags.get(_TIFF_PHOTOMETRIC) == 0 and image.mode != "F":
        return from_array(65535 - values, 65535)  # White is zero.
    file.seek(0)
    # A PNG that names its significant bits has stretched them to all sixteen.
    stretched = image.format == "PNG" and b"sBIT" in file.read(offset)
    twelve_bit = tags.get(_TIFF_BITS) == (12,)
    return from_array(values, 65535 if stretched else 4095 if twelve_bit else None)


def _has_second_page(image: Image.Image) -> bool:
    """A smaller second image is only a preview."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    same_size = image.size == size
    image.seek(0)
    return same_size


def _decode_dicom(file: BinaryIO) -> Picture:
    import pydicom  # Slow to import.

    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in header or "Columns" not in header:
        raise InputError("not a DICOM image, or cut short")
    _check_size(header.Rows, header.Columns)
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise InputError("holds several frames; only single images are supported")
    file.seek(0)
    dicom = pydicom.dcmread(file, force=True)
    dicom.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    stored = dicom.pixel_array
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        colours = pydicom.pixels.apply_color_lut(stored, dicom)
        pixels = from_array(colours, int(np.iinfo(colours.dtype).max)).pixels
    elif stored.ndim == 3:
        pixels = from_array(stored, 2**dicom.BitsStored - 1).pixels
    elif stored.itemsize <= 2:
        # One look-up for each pixel, in place of several passes in float64.
        unsigned = f"u{stored.itemsize}"
        every_value = np.arange(256**stored.itemsize, dtype=unsigned).view(
            f"{stored.dtype.kind}{stored.itemsize}"
        )
        pixels = _displayed(every_value, dicom)[stored]
    else:
        pixels = _displayed(stored, dicom)
    # Read raw: a check of the value could print it in a warning.
    element = dicom.get_item("PatientID")
    patient = bytes(element.value or b"").strip(b" \0").upper() if element else b""
    return Picture(pixels, patient=hashlib.sha256(patient).hexdigest() if patient else None)


def _displayed(stored: np.ndarray, dicom: "Dicom") -> np.ndarray:
    """The modality LUT, then the VOI LUT or first window, then polarity (PS3.3 C.11)."""
    from pydicom.pixels import apply_modality_lut

    values = apply_modality_lut(stored.astype(np.int64), dicom).astype(float)
    centre, width = (dicom.get(key) for key in ("WindowCenter", "WindowWidth"))
    if dicom.get("VOILUTSequence"):
        lut = dicom.VOILUTSequence[0]
        _, first, bits = lut.LUTDescriptor
        table = (
            np.frombuffer(lut.LUTData, "<u2")
            if isinstance(lut.LUTData, bytes)
            else np.array(lut.LUTData)
        )
        shown = table.take((values - first).astype(int), mode="clip") / (2**bits - 1)
    elif centre is not None and width is not None and np.ravel(width)[0] > 0:
        centre, width = float(np.ravel(centre)[0]), float(np.ravel(width)[0])
        function = str(dicom.get("VOILUTFunction")).upper()
        if function == "SIGMOID":
            shown = 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
        elif function == "LINEAR_EXACT":
            shown = (values - centre) / width + 0.5
        else:
            shown = (values - centre + 0.5) / max(width - 1, 1e-9) + 0.5
    else:
        low, high = _value_range(dicom)
        shown = (values - low) / (high - low)
    inverted = dicom.PhotometricInterpretation == "MONOCHROME1"
    return np.clip(1 - shown if inverted else shown, 0, 1).astype(np.float32)


def _value_range(dicom: "Dicom") -> list[float]:
    """The lowest and highest value that the modality LUT can give."""
    from pydicom.pixels import apply_modality_lut

    if dicom.get("ModalityLUTSequence"):
        return [0, 2 ** dicom.ModalityLUTSequence[0].LUTDescriptor[2] - 1]
    lowest = -(2 ** (dicom.BitsStored - 1)) if dicom.PixelRepresentation else 0
    return sorted(apply_modality_lut(np.array([lowest, lowest + 2**dicom.BitsStored - 1]), dicom))
