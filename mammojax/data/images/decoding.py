"""An image file as the grey picture that a viewer would show."""

import io
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mammojax.data.images.picture import Picture
from mammojax.data.images.rasters import RASTER_SUFFIXES, decode_raster
from mammojax.errors import InputError

DICOM_SUFFIXES = (".dcm", ".dicom")
IMAGE_SUFFIXES = (*RASTER_SUFFIXES, *DICOM_SUFFIXES)

# Without the preamble, a DICOM file starts with an early element of group 2 or 8, and its type or
# a short length.
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0\x01\x05\x08\x12\x16]\0(UL|OB|CS|DA|UI|[^\0]\0\0\0)")


def read_image(path: str | Path) -> np.ndarray:
    """An image or DICOM file as displayed: float32 (height, width) in [0, 1].

    A 16-bit file that does not state its depth takes the smallest of 8, 10, 12, 14 and 16 bits
    that holds its values, hot pixels aside.
    """
    try:
        pixels = decode(Path(path)).pixels
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return np.minimum(pixels, 1, out=pixels)


def is_dicom(file: BinaryIO) -> bool:
    start = file.read(132)
    file.seek(0)
    return start[128:] == b"DICM" or bool(_BARE_DICOM.match(start))


def decode(source: Path | bytes) -> Picture:
    """Decode a file or its content. An error gives the cause; the caller adds the name."""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            named_dicom = isinstance(source, Path) and source.suffix.lower() in DICOM_SUFFIXES
            if not (named_dicom or is_dicom(file)):
                return decode_raster(file.read())
            from mammojax.data.images.dicom_display import decode_dicom  # Slow to import.

            return decode_dicom(file)
    except InputError:
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        raise InputError(f"cannot be decoded ({' '.join(str(error).split())[:200]})") from error
