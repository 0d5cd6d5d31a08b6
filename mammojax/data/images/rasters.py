"""Image files other than DICOM. Pillow reads them, except where it would lose depth."""

import io
import warnings

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mammojax.data.images.picture import TOO_LARGE, Picture, check_size, from_array
from mammojax.errors import InputError

_SUFFIXES_OF = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".pjp"),
    "PPM": (".pgm", ".ppm", ".pnm", ".pbm"),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp", ".dib"),
    "JPEG2000": (".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "AVIF": (".avif",),
}
RASTER_SUFFIXES = tuple(suffix for suffixes in _SUFFIXES_OF.values() for suffix in suffixes)

_PNG_DEPTH_BYTE = 24


def decode_raster(content: bytes) -> Picture:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=list(_SUFFIXES_OF))
    except Image.DecompressionBombError as error:
        raise InputError(TOO_LARGE) from error
    except Image.UnidentifiedImageError as error:
        raise InputError("not an image of a known format") from error
    check_size(image.height, image.width)
    if image.format == "PPM" and image.mode in ("L", "I", "RGB"):
        return _decode_netpbm(content)
    if image.format == "JPEG2000":
        return _decode_jpeg2000(content)
    # A camera's JPEG may hold a second view or a depth map.
    if image.format != "MPO" and _has_second_page(image):
        raise InputError("holds several pages or frames; save each as a file of its own")

    tags = getattr(image, "tag_v2", {})
    is_png = image.format == "PNG"
    bits = content[_PNG_DEPTH_BYTE] if is_png else tags.get(ExifTags.Base.BitsPerSample, (8,))[0]
    if bits == 16 and image.mode in ("RGB", "RGBA"):
        image.load()  # Raises if the file is cut short.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        bgr = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), flags))
        return from_array(np.ascontiguousarray(bgr[..., ::-1]))

    ImageOps.exif_transpose(image, in_place=True)
    if not image.mode.startswith(("I", "F")):
        plain = image.mode in ("L", "LA", "RGB", "RGBA")
        return from_array(np.asarray(image if plain else image.convert("RGBA")))
    values = np.asarray(image)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 and image.mode != "F":
        return from_array(65535 - values, 65535)  # White is zero.
    # A PNG that names its significant bits has stretched them to all sixteen.
    stretched = is_png and b"sBIT" in content[: content.find(b"IDAT")]
    return from_array(values, 65535 if stretched else 4095 if bits == 12 else None)


def _decode_netpbm(content: bytes) -> Picture:
    from netpbmfile import NetpbmFile

    with NetpbmFile(io.BytesIO(content)) as file:
        return from_array(file.asarray(), _stated(file.maxval))


def _decode_jpeg2000(content: bytes) -> Picture:
    from imagecodecs import jpeg2k_decode  # These two are slow to import.
    from pydicom.pixels.utils import get_j2k_parameters

    values = jpeg2k_decode(content)
    maximum = 2 ** int(get_j2k_parameters(content).get("precision", 8 * values.itemsize)) - 1
    if values.dtype.kind == "i":
        return from_array(values.astype(np.int32) + (maximum + 1) // 2, maximum)
    return from_array(values, _stated(maximum))


def _stated(maximum: int) -> int | None:
    """Programs write 16 bits for any deep image, so that states nothing."""
    return None if maximum == 65535 else maximum


def _has_second_page(image: Image.Image) -> bool:
    """A smaller second image is only a preview."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    same_size = image.size == size
    image.seek(0)
    return same_size
