"""A DICOM's stored values. This is also pydicom's plugin for the JPEG family, on imagecodecs.

pydicom would pick among whatever plugins are installed, and GDCM aborts on a damaged stream.
"""

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from mammojax.errors import InputError

_SYNTAXES = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes}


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
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(stream)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(stream)
    else:
        # With one colour space in and out, the conversion is left to pydicom.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)
    if values.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("their size is not the header's")
    runner.set_option("planar_configuration", 0)
    return values.astype(runner.pixel_dtype, copy=False).tobytes()
