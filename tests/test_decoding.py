import struct
import zlib

import cv2
import gdcm
import numpy as np
import pydicom
import pytest
from pictures import texture, write, write_dicom
from PIL import Image, PngImagePlugin
from pydicom.pixels import apply_modality_lut, apply_windowing

from mammojax.data import read_image
from mammojax.errors import InputError

GREY = texture(0)
TWELVE = np.rint(GREY / 255 * 4095).astype(np.uint16)
SIXTEEN = GREY.astype(np.uint16) * 257


def as_mode(mode):
    return lambda path: Image.fromarray(GREY).convert(mode).save(path)


def pgm(values, maximum):
    header = f"P5\n# note\n{values.shape[1]} {values.shape[0]}\n{maximum}\n".encode()
    return lambda path: path.write_bytes(header + values.astype(">u2").tobytes())


def shuffled_palette(path):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    image.putpalette(np.repeat(order, 3).tobytes())
    image.save(path)


def turned(path):
    exif = Image.Exif()
    exif[274] = 6
    write(path, np.rot90(GREY), exif=exif, **({"quality": 100} if path.suffix == ".jpg" else {}))


def compressed_dicom(syntax):
    def save(path):
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(str(write_dicom(path, TWELVE)))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(syntax))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed

    return save


SAVED_AS = {
    **{f"grey.{suffix}": as_mode("L") for suffix in ("png", "pgm", "tif", "BMP")},
    **{f"{mode}.png": as_mode(mode) for mode in ("RGB", "RGBA", "LA")},
    "palette.png": shuffled_palette,
    "palette.bmp": shuffled_palette,
    "turned.png": turned,
    "turned.tif": turned,
    "turned.jpg": turned,
    "16.png": lambda path: write(path, SIXTEEN),
    "8in16.png": lambda path: write(path, GREY.astype(np.uint16)),
    "12in16.png": lambda path: write(path, TWELVE),
    "12in16.tiff": lambda path: write(path, TWELVE),
    "big-endian.tif": lambda path: write(path, TWELVE.astype(">u2")),
    "12in16rgb.png": lambda path: cv2.imwrite(path, np.dstack([TWELVE] * 3)),
    "12in16rgb.tif": lambda path: cv2.imwrite(path, np.dstack([TWELVE] * 3)),
    "float.tif": lambda path: write(path, (GREY / 255).astype(np.float32)),
    "12.pgm": pgm(TWELVE, 4095),
    "12in16.pgm": pgm(TWELVE, 65535),
    "plain.dcm": lambda path: write_dicom(path, TWELVE),
    "no-extension": lambda path: write_dicom(path, GREY, bits=8),
    "signed.dcm": lambda path: write_dicom(path, TWELVE.astype(np.int16) - 2048),
    "rescaled.dcm": lambda path: write_dicom(path, TWELVE, RescaleSlope=2, RescaleIntercept=-50),
    "rgb.dcm": lambda path: write_dicom(path, np.dstack([GREY] * 3), 8, "RGB"),
    "inverted.dcm": lambda path: write_dicom(
        path, 4095 - TWELVE, 12, "MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "lossless.dcm": compressed_dicom(gdcm.TransferSyntax.JPEGLosslessProcess14_1),
    "jpeg2000.dcm": compressed_dicom(gdcm.TransferSyntax.JPEG2000Lossless),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_one_picture_gives_one_array_however_it_was_saved(name, tmp_path):
    SAVED_AS[name](tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, GREY / 255, atol=0.01 if "jpg" in name else 2e-4)


def test_a_dark_picture_stays_dark_where_its_depth_is_known(tmp_path):
    significant = PngImagePlugin.PngInfo()
    significant.add(b"sBIT", b"\x0c")
    pgm(TWELVE // 8, 4095)(tmp_path / "a.pgm")
    write_dicom(tmp_path / "b.dcm", TWELVE // 8, WindowCenter=2048, WindowWidth=4096)
    write(tmp_path / "c.png", TWELVE * 2, pnginfo=significant)
    write(tmp_path / "d.png", (GREY // 8).astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        assert read_image(path).max() == pytest.approx(1 / 8, abs=0.004)


def test_colour_becomes_luma(tmp_path):
    path = write(tmp_path / "colour.png", np.dstack([texture(n) for n in range(3)]))
    np.testing.assert_allclose(read_image(path) * 255, Image.open(path).convert("L"), atol=0.51)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_dicom_windows_match_pydicom(function, photometric, tmp_path):
    fields = {"WindowCenter": [3000, 10], "WindowWidth": [2500, 5], "VOILUTFunction": function}
    path = write_dicom(
        tmp_path / "a.dcm", TWELVE, 12, photometric, RescaleSlope=2, RescaleIntercept=-100, **fields
    )
    dicom = pydicom.dcmread(path)
    expected = (apply_windowing(apply_modality_lut(TWELVE, dicom), dicom) + 100) / (2 * 4095)
    expected = 1 - expected if photometric == "MONOCHROME1" else expected
    np.testing.assert_allclose(read_image(path), expected, atol=1e-6)


def test_a_voi_lut_comes_before_the_window(tmp_path):
    table = (np.linspace(0, 1, 2000) ** 2 * 1023).astype(np.uint16)
    lut = pydicom.Dataset()
    lut.add_new("LUTDescriptor", "US", [2000, 1000, 10])
    lut.add_new("LUTData", "OW", table.tobytes())
    path = write_dicom(
        tmp_path / "a.dcm", TWELVE, VOILUTSequence=[lut], WindowCenter=9, WindowWidth=9
    )
    expected = table[TWELVE.clip(1000, 2999) - 1000] / 1023
    np.testing.assert_allclose(read_image(path), expected, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in SAVED_AS if name != "turned.tif"])
def test_a_file_cut_short_is_refused(name, tmp_path):
    path = tmp_path / name
    SAVED_AS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=name):
        read_image(path)


@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    content = bytearray(write(tmp_path / "a.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    write_dicom(tmp_path / "b.dcm", TWELVE, Rows=side, Columns=side)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit of 100 megapixels"):
            read_image(path)


def test_stacks_are_refused(tmp_path):
    write(tmp_path / "a.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    write_dicom(tmp_path / "b.dcm", np.stack([TWELVE] * 2))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="several"):
            read_image(path)
