"""A DICOM's stored values. This is also pydicom's plugin for the JPEG family, on imagecodecs.

pydicom would pick among whatever plugins are installed, and GDCM aborts on a damaged stream.
"""

import functools
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from mammojax.errors import InputError

_SYNTAXES = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes}
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_SCAN_HEADER_BYTES = 16
# Some encoders leave a few bytes after the last pixel.
_SPARE_BYTES = 8
_NOISE = bytes(range(1, 255))


def stored_values(dicom: Dataset) -> np.ndarray:
    """(rows, columns), or (rows, columns, 3) in RGB."""
    syntax = dicom.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax not in _SYNTAXES:
        return dicom.pixel_array
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    try:
        return decoder.as_array(dicom, index=0)[0]
    except RuntimeError as error:
        cause = str(error).partition("imagecodecs: ")[2]
        raise InputError(f"its compressed pixels are damaged ({cause})") from error


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    width = max(2, runner.pixel_dtype.itemsize)
    # A damaged stream may claim billions of pixels. It then fails for want of room.
    room: Any = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * width)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(stream, out=room)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(stream, out=room)
    else:
        values = _decode_jpeg(stream, runner.samples_per_pixel, room)
    if values.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("their size is not the header's")
    runner.set_option("planar_configuration", 0)
    return values.astype(runner.pixel_dtype, copy=False).tobytes()


def _decode_jpeg(stream: bytes, channels: int, room: Any) -> np.ndarray:
    """Also checks that the data and the pixels end together.

    libjpeg fills in what a damaged stream lacks, and imagecodecs drops its warnings. But in a whole
    stream, bytes added to the data change nothing, and the last bytes of the data do count.
    """
    space = "RGB" if channels == 3 else None  # The same in and out leaves conversion to pydicom.
    decode = functools.partial(imagecodecs.jpeg8_decode, colorspace=space, outcolorspace=space)
    values = decode(stream, out=room)

    def gives_the_same(other: bytes) -> bool:
        return np.array_equal(decode(other + _END_OF_IMAGE), values)

    data = (stream.rpartition(_END_OF_IMAGE)[0] or stream).rstrip(b"\xff")
    if not gives_the_same(data + _NOISE):
        raise ValueError("the data ends before the image")
    # The last byte is filled up with ones, and zeros before it may code a flat background.
    shortened = data[:-1].rstrip(b"\0")[:-_SPARE_BYTES].rstrip(b"\xff")
    is_within_scan = len(shortened) > data.rfind(_START_OF_SCAN) + _SCAN_HEADER_BYTES
    if is_within_scan and gives_the_same(shortened) and gives_the_same(shortened + _NOISE):
        raise ValueError("the image ends before the data")
    return values
