import struct
import zlib

import cv2
import gdcm
import numpy as np
import pydicom
import pytest
from imagecodecs import jpeg2k_encode
from pictures import texture, write, write_dicom
from PIL import Image, PngImagePlugin
from pydicom.pixels import apply_modality_lut, apply_windowing

from mammojax.data import read_image
from mammojax.data.images.collection import Images, require_readable, survey
from mammojax.data.images.decoding import IMAGE_SUFFIXES
from mammojax.data.images.sources import FileSource
from mammojax.errors import InputError
from mammojax.models.new_samples import new_images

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
    **{f"grey.{suffix}": as_mode("L") for suffix in ("jp2", "j2k", "gif")},
    "colour.ppm": as_mode("RGB"),
    "lossless.webp": lambda path: write(path, GREY, lossless=True),
    "lossy.jfif": lambda path: write(path, GREY, quality=100),
    "lossy.avif": lambda path: write(path, GREY, quality=100),
    "12in16.jp2": lambda path: write(path, TWELVE),
    "12.jp2": lambda path: path.write_bytes(jpeg2k_encode(TWELVE, bitspersample=12)),
    "text.pgm": lambda path: np.savetxt(path, TWELVE, "%d", header="P2 40 48 4095", comments=""),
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
    assert name.lower().endswith((*IMAGE_SUFFIXES, "no-extension"))
    np.testing.assert_allclose(
        image, GREY / 255, atol=0.01 if "jpg" in name or "lossy" in name else 2e-4
    )


def test_a_dark_picture_stays_dark_where_its_depth_is_known(tmp_path):
    significant = PngImagePlugin.PngInfo()
    significant.add(b"sBIT", b"\x0c")
    pgm(TWELVE // 8, 4095)(tmp_path / "a.pgm")
    write_dicom(tmp_path / "b.dcm", TWELVE // 8, WindowCenter=2048, WindowWidth=4096)
    (tmp_path / "e.jp2").write_bytes(jpeg2k_encode(TWELVE // 8, bitspersample=12))
    write(tmp_path / "c.png", TWELVE * 2, pnginfo=significant)
    write(tmp_path / "d.png", (GREY // 8).astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        assert read_image(path).max() == pytest.approx(1 / 8, abs=0.004)


def images_of(*paths):
    sources = [FileSource(path) for path in paths]
    return Images.of(sources, require_readable(survey(sources)))


def with_spot(values, value, side=1):
    spotted = values.copy()
    spotted[:side, :side] = value
    return spotted


@pytest.mark.parametrize(("value", "side"), [(65535, 1), (5000, 1), (30000, 2)])
def test_a_hot_pixel_darkens_neither_its_image_nor_the_others(value, side, tmp_path):
    square = TWELVE[:40]
    hot = write(tmp_path / "hot.png", with_spot(square, value, side))
    expected = with_spot(square, 4095, side) / 4095
    np.testing.assert_allclose(read_image(hot), expected, atol=1e-6)
    both = images_of(hot, write(tmp_path / "other.png", square))
    np.testing.assert_allclose(both.resized(40), [expected, square / 4095], atol=1e-4)


def test_a_bright_speck_keeps_its_value_where_the_depth_holds_it(tmp_path):
    speck = with_spot(TWELVE[:40], 30000)
    path = write(tmp_path / "speck.png", speck)
    in_a_set = images_of(path, write(tmp_path / "deep.png", TWELVE * 15))
    for images in (in_a_set, new_images(path, 40, 16, crops=False)[1]):
        np.testing.assert_allclose(np.asarray(images.resized(40))[0], speck / 65535, atol=1e-5)


@pytest.mark.parametrize("trained_depth", [None, 12])
def test_new_images_do_not_depend_on_their_neighbours(trained_depth, tmp_path):
    for name, values in {"one/x": TWELVE // 4, "two/x": TWELVE // 4, "two/y": TWELVE}.items():
        write(tmp_path / f"{name}.png", values)
    alone, beside = (
        np.asarray(new_images(tmp_path / folder, 16, trained_depth, crops=False)[1].resized(16))[0]
        for folder in ("one", "two")
    )
    np.testing.assert_array_equal(alone, beside)
    assert alone.mean() == pytest.approx(GREY.mean() / (1020 if trained_depth else 255), abs=0.002)


def test_depth_and_colour_are_recorded(tmp_path):
    doppler = np.dstack([GREY] * 3)
    doppler[:12] = (200, 30, 30)
    tinted = np.dstack([GREY, GREY, GREY // 16 * 15])
    files = [write(tmp_path / f"{n}.png", own) for n, own in enumerate([TWELVE, doppler, tinted])]
    found = [(info.bits, info.colour) for info in images_of(*files).infos]
    assert found == [(16, 0), (8, 0.25), (8, 0)]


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
    write(tmp_path / "c.gif", GREY, save_all=True, append_images=[Image.fromarray(~GREY)])
    write_dicom(tmp_path / "b.dcm", np.stack([TWELVE] * 2))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="several"):
            read_image(path)
