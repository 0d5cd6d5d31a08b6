"""A PACS export: which files are samples, whose they are, and how their pixels are shown."""

import functools
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
from pictures import texture, write, write_dicom
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from mammojax.data import read_image
from mammojax.data.images.collection import survey
from mammojax.data.images.dicom import set_aside
from mammojax.data.images.sources import FileSource
from mammojax.errors import InputError

GREY = texture(0)
TWELVE = np.rint(GREY / 255 * 4095).astype(np.uint16)
RAW = {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}


def item(**fields):
    dicom = pydicom.Dataset()
    dicom.update(fields)
    return [dicom]


def info_of(path):
    return survey([FileSource(path)])[0]


def with_padding(path, pixels, *ends, photometric="MONOCHROME2", **fields):
    dicom = pydicom.dcmread(write_dicom(path, pixels, 16, photometric, **fields))
    for keyword, end in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=False):
        dicom.add_new(keyword, "SS" if end < 0 else "US", end)
    dicom.save_as(path)
    return path


WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
SHOWN_AS_GREY = {
    "inverse shape": (4095 - TWELVE, {"PresentationLUTShape": "INVERSE"}),
    "identity shape": (TWELVE, {"PresentationLUTShape": "IDENTITY"}),
    "no window": (TWELVE + 7000, {}),
    "empty rescale": (TWELVE, {"RescaleSlope": None, "RescaleIntercept": None, **WINDOW}),
    "only an intercept": (TWELVE + 500, {"RescaleIntercept": -500, **WINDOW}),
    "empty window": (TWELVE, {"WindowCenter": None, "WindowWidth": None}),
    "window of no width": (TWELVE, {"WindowCenter": 100, "WindowWidth": 0}),
    "window beside the data": (TWELVE, {"WindowCenter": 30000, "WindowWidth": 500}),
    "empty VOI LUT": (TWELVE, {"VOILUTSequence": item()}),
    "window on the background": (TWELVE, {"WindowCenter": 1, "WindowWidth": 2}),
}


@pytest.mark.parametrize("case", SHOWN_AS_GREY)
def test_pixels_are_shown_as_by_a_viewer(case, tmp_path):
    stored, fields = SHOWN_AS_GREY[case]
    path = write_dicom(tmp_path / "a.dcm", stored, 16, **fields)
    np.testing.assert_allclose(read_image(path), GREY / 255, atol=2e-4)


@pytest.mark.parametrize("groups", ["Shared", "PerFrame"])
def test_an_enhanced_file_has_its_window_and_rescale_in_sequences(groups, tmp_path):
    group = item(
        FrameVOILUTSequence=item(
            WindowCenter=3000, WindowWidth=2000, VOILUTFunction="LINEAR_EXACT"
        ),
        PixelValueTransformationSequence=item(RescaleSlope=2, RescaleIntercept=-100),
    )
    path = write_dicom(tmp_path / "a.dcm", TWELVE, **{f"{groups}FunctionalGroupsSequence": group})
    expected = np.interp(2.0 * TWELVE - 100, (2000, 4000), (0, 1))
    np.testing.assert_allclose(read_image(path), expected, atol=1e-6)


def test_padding_is_black_and_no_part_of_the_range(tmp_path):
    def padded(pixels, *values):
        return np.hstack([pixels, np.tile(np.array(values, pixels.dtype), (len(pixels), 4))])

    signed = TWELVE.astype(np.int16)
    for path in [
        with_padding(tmp_path / "bright", padded(TWELVE, 65535, 65535), 65535),
        with_padding(tmp_path / "windowed", padded(TWELVE, 5000, 5000), 5000, **WINDOW),
        with_padding(tmp_path / "range", padded(TWELVE, 9000, 9500), 9999, 9000),
        with_padding(tmp_path / "signed", padded(signed, -2000, -2000), -2000),
        with_padding(tmp_path / "as unsigned", padded(signed, -2000, -2000), 65536 - 2000),
        with_padding(tmp_path / "m1", padded(5000 - TWELVE, 0, 0), 0, photometric="MONOCHROME1"),
    ]:
        np.testing.assert_allclose(read_image(path), padded(GREY / 255, 0, 0), atol=2e-4)


@pytest.mark.parametrize("outlier", [0, 65535])
def test_a_hot_or_dead_pixel_does_not_set_the_range(outlier, tmp_path):
    stored = TWELVE + 20000
    stored[0, 0] = outlier
    shown = read_image(write_dicom(tmp_path / "a.dcm", stored, 16))
    np.testing.assert_allclose(shown.ravel()[1:], GREY.ravel()[1:] / 255, atol=2e-4)


def test_eight_bits_without_a_window_are_shown_as_stored(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", GREY // 2 + 9, 8)
    assert info_of(path).digest == info_of(write(tmp_path / "a.png", GREY // 2 + 9)).digest


def test_raw_images_show_attenuation(tmp_path):
    beam = np.rint(15000 * np.exp(-2 * (GREY / 255))).astype(np.uint16)
    sign, relation = "PixelIntensityRelationshipSign", "PixelIntensityRelationship"
    for stored, photometric, fields in [
        (beam, "MONOCHROME1", {**RAW, **WINDOW}),
        (beam, "MONOCHROME2", {"PresentationIntentType": "FOR PROCESSING", sign: 1}),
        (4095 - TWELVE, "MONOCHROME1", {**RAW, relation: "LOG", sign: 1}),
        (TWELVE, "MONOCHROME2", {**RAW, relation: "LOG", sign: -1}),
    ]:
        path = write_dicom(tmp_path / "a.dcm", stored, 14, photometric, **fields)
        np.testing.assert_allclose(read_image(path), GREY / 255, atol=1e-3)


jpeg12 = functools.partial(imagecodecs.jpeg8_encode, bitspersample=12)
ENCODERS = {
    uid.JPEGBaseline8Bit: functools.partial(imagecodecs.jpeg8_encode, level=100),
    uid.JPEGExtended12Bit: functools.partial(jpeg12, level=100),
    uid.JPEGLosslessSV1: functools.partial(jpeg12, lossless=True, predictor=1),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: functools.partial(imagecodecs.jpeg2k_encode, codecformat="j2k"),
}
DAMAGE = {
    "cut": lambda stream: stream[: len(stream) // 2],
    "cut, with its end": lambda stream: stream[: len(stream) // 2] + stream[-2:],
    "hole": lambda stream: stream[: len(stream) // 2] + stream[len(stream) * 3 // 4 :],
    "header": lambda stream: stream[:4] + bytes(200) + stream[204:],
    "empty": lambda stream: stream[:2],
}


def write_stream(path, syntax, stream, pixels):
    dicom = pydicom.dcmread(write_dicom(path, pixels, 8 if pixels.itemsize == 1 else 12))
    dicom.file_meta.TransferSyntaxUID, dicom.PixelData = syntax, encapsulate([bytes(stream)])
    dicom["PixelData"].VR = "OB"
    dicom.save_as(path)
    return path


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_compressed_stream_is_read_whole_or_named_as_damaged(syntax, tmp_path):
    pixels = GREY if syntax == uid.JPEGBaseline8Bit else TWELVE
    stream = ENCODERS[syntax](pixels)
    path = write_stream(tmp_path / "a.dcm", syntax, stream, pixels)
    np.testing.assert_allclose(read_image(path), GREY / 255, atol=0.01)
    for damage in DAMAGE.values():
        with pytest.raises(InputError, match=r"a\.dcm: "):
            read_image(write_stream(path, syntax, damage(stream), pixels))


@pytest.mark.parametrize("syntax", list(ENCODERS)[1:3], ids=lambda syntax: syntax.keyword)
def test_a_jpeg_stream_with_data_left_over_is_damaged(syntax, tmp_path):
    stream = ENCODERS[syntax](TWELVE)
    repeated = stream[:-200] + stream[-400:]
    with pytest.raises(InputError, match="damaged"):
        read_image(write_stream(tmp_path / "a.dcm", syntax, repeated, TWELVE))


def test_a_stream_that_claims_a_huge_image_is_not_decoded(tmp_path):
    stream = ENCODERS[uid.JPEGLosslessSV1](TWELVE)
    huge = stream.replace(struct.pack(">HH", *TWELVE.shape), struct.pack(">HH", 60000, 60000), 1)
    with pytest.raises(InputError, match="buffer is smaller"):
        read_image(write_stream(tmp_path / "a.dcm", uid.JPEGLosslessSV1, huge, TWELVE))


def test_no_whole_jpeg_stream_is_taken_for_damaged(tmp_path):
    rng = np.random.default_rng(0)
    for seed in range(60):
        pixels = texture(seed, *rng.integers(9, 70, 2))
        pixels[rng.choice([0, 5, 99]) :] = rng.choice([0, 128, 255])
        lossless = seed % 3 == 0
        options = {"lossless": True} if lossless else {"level": int(rng.integers(30, 101))}
        stream = imagecodecs.jpeg8_encode(pixels, optimize=seed % 2 == 0, **options)
        ending = [b"\xff\xd9", b"\xff\xff\xff\xd9", bytes(40) + b"\xff\xd9", b""][seed % 4]
        syntax = uid.JPEGLossless if lossless else uid.JPEGBaseline8Bit
        path = write_stream(tmp_path / "a.dcm", syntax, stream[:-2] + ending, pixels)
        expected = imagecodecs.jpeg8_decode(stream) / 255
        np.testing.assert_allclose(read_image(path), expected, atol=1e-6)


def test_htj2k(tmp_path):
    stream = imagecodecs.htj2k_encode(TWELVE, reversible=True)
    for syntax in (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K):
        path = write_stream(tmp_path / "a.dcm", syntax, stream, TWELVE)
        np.testing.assert_allclose(read_image(path), GREY / 255, atol=2e-4)


@pytest.mark.parametrize(
    "name",
    "SC_rgb_jpeg_dcmtk SC_rgb_dcmtk_+eb+cr SC_rgb_dcmtk_+eb+cy+s2 SC_rgb_jpeg_gdcm examples_jpeg2k "
    "SC_rgb_jls_lossy_line SC_rgb_jls_lossy_sample SC_jpeg_no_color_transform".split(),
)
def test_compressed_colour_matches_gdcm(name):
    path = get_testdata_file(f"{name}.dcm", download=False)
    expected = pydicom.pixels.pixel_array(path, decoding_plugin="gdcm") @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(read_image(path), expected / 255, atol=0.01)


def test_what_is_no_sample_is_set_aside_by_kind(tmp_path):
    stack, tomo = np.stack([TWELVE] * 3), ["DERIVED", "PRIMARY", "TOMOSYNTHESIS"]
    expected = {}
    for kind, pixels, fields in [
        ("structured reports", TWELVE, {"SOPClassUID": uid.MammographyCADSRStorage}),
        ("structured reports", TWELVE, {"Modality": "SR"}),
        ("presentation states", TWELVE, {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.11.1"}),
        ("segmentations", stack, {"SOPClassUID": uid.SegmentationStorage}),
        ("documents", TWELVE, {"SOPClassUID": uid.EncapsulatedPDFStorage}),
        ("DICOM objects other than images", TWELVE, {"SOPClassUID": uid.RTDoseStorage}),
        ("tomosynthesis files", TWELVE, {"SOPClassUID": uid.BreastTomosynthesisImageStorage}),
        ("tomosynthesis files", stack, {"Modality": "MG"}),
        ("tomosynthesis files", TWELVE, {"ImageType": tomo}),
        ("clips", stack, {"Modality": "US"}),
        ("volumes", stack, {"Modality": "MR"}),
        (None, TWELVE, {"ImageType": [*tomo, "GENERATED_2D"]}),
        (None, TWELVE, {"SOPClassUID": uid.UltrasoundMultiFrameImageStorage}),
        (None, TWELVE, {"SOPClassUID": "1.2.3.4"}),
    ]:
        expected[write_dicom(tmp_path / str(len(expected)), pixels, **fields)] = kind
    found = set_aside([*expected, tmp_path / "never opened.png"])
    assert found == {path: kind for path, kind in expected.items() if kind}


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_is_not_set_aside(tmp_path):
    content = write_dicom(tmp_path / "a.dcm", TWELVE, Modality="MG").read_bytes()
    for length in range(len(content) - TWELVE.nbytes):
        (tmp_path / "a.dcm").write_bytes(content[:length])
        assert not set_aside([tmp_path / "a.dcm"]), length


def test_a_raw_image_is_set_aside_only_beside_its_processed_twin(tmp_path):
    def image(name, study, side, **fields):
        fields |= {"StudyInstanceUID": study, "ImageLaterality": side, "ViewPosition": "CC"}
        return write_dicom(tmp_path / name, TWELVE, PatientID="7", **fields)

    twins = [image("a", "1.1", "L", **RAW), image("b", "1.2", "L", SOPInstanceUID="5.5", **RAW)]
    alone = [image("c", "1.1", "R", **RAW), image("d", "1.3", "L", **RAW)]
    source = item(ReferencedSOPInstanceUID="5.5")
    processed = [image("e", "1.1", "L"), image("f", "1.4", "L", SourceImageSequence=source)]
    found = set_aside(twins + alone + processed)
    assert found == dict.fromkeys(twins, "raw versions of processed images")
    assert not set_aside(twins + alone)


@pytest.mark.parametrize(
    "value", ["", "0", "000000", "ANON", "Anonymous^Anonymous", "unknown", "N/A", "XXXX", "^^", "-"]
)
def test_a_placeholder_gives_no_key(value, tmp_path):
    fields = {"PatientID": value, "PatientName": value, "PatientBirthDate": "19000101"}
    assert not info_of(write_dicom(tmp_path / "a", TWELVE, **fields)).keys


@pytest.mark.parametrize("value", ["1", "11", "A", "X", "NA7", "ANON0", "anon_0012", "山田"])
def test_other_values_give_keys(value, tmp_path):
    path = write_dicom(tmp_path / "a", TWELVE, SpecificCharacterSet="ISO_IR 192", PatientID=value)
    assert set(info_of(path).keys) == {"PatientID"}


def test_headers_give_digests_and_never_values(tmp_path):
    fields = {
        "PatientID": "MRN-4711",
        "PatientName": "Okafor^Ada",
        "PatientBirthDate": "19610203",
        "StudyInstanceUID": "1.2.77",
        "AccessionNumber": "ACC-9",
        "Manufacturer": "Maker",
        "InstitutionName": "Hilltop",
        "Modality": "MG",
    }
    changes = {"PatientName": "OKAFOR^ADA^^", "StudyInstanceUID": "1.2.7.7", "StationName": "B"}
    first, later, namesake = (
        info_of(write_dicom(tmp_path / str(n), TWELVE, **fields | own))
        for n, own in enumerate([{}, changes, {"PatientBirthDate": "19750101"}])
    )
    assert {k for k in first.keys if first.keys[k] != later.keys[k]} == {"StudyInstanceUID"}
    assert {k for k in first.keys if first.keys[k] != namesake.keys[k]} == {"PatientName"}
    assert later.device != first.device == namesake.device
    assert first.site and first.site == later.site
    assert (len(first.keys), first.modality, first.bits) == (4, "MG", 12)
    assert not any(word in repr(first).upper() for word in ("MRN", "OKAFOR", "ACC-", "HILL"))
    assert len({first, info_of(tmp_path / "0"), later}) == 2  # The second is from the cache.


def test_a_file_without_preamble_or_extension_is_read(tmp_path):
    dicom = pydicom.dcmread(write_dicom(tmp_path / "a", TWELVE))
    dicom.preamble = None
    del dicom.file_meta
    dicom.save_as(tmp_path / "a", implicit_vr=True)
    np.testing.assert_allclose(read_image(tmp_path / "a"), GREY / 255, atol=2e-4)
