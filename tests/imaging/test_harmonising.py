"""Harmonising, on drawn images whose geometry is known. They are synthetic."""

import cv2
import numpy as np
import pytest
from drawn import breast, scan

from mammojax.errors import InputError
from mammojax.imaging.harmonising import Frame, harmonise, modality_of


def lettered(image, left, top):
    drawn = np.rint(255 * image).astype("u1")
    for line in range(4):
        cv2.putText(drawn, "L MLO", (left, top + 16 * line), 0, 0.45, 255)
    return drawn / np.float32(255)


def likeness(first, second):
    return np.corrcoef(*(cv2.blur(own, (7, 7)).ravel() for own in (first, second)))[0, 1]


CHANGES = {
    "negative": lambda image: 1 - image,
    "mirrored": lambda image: image[:, ::-1],
    "unwindowed": lambda image: 0.3 + 0.2 * image,
    "padded": lambda image: np.pad(image, 60),
    "negative on black": lambda image: np.pad(1 - image, 40),
    "lettered": lambda image: lettered(image, 240, 30),
    "larger": lambda image: cv2.resize(image, None, fx=3, fy=3),
    "cropped": lambda image: image[25:375, :195],
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", CHANGES)
def test_a_mammogram_looks_the_same_however_it_was_saved(change, seed):
    image, _ = breast(seed)
    plain, changed = harmonise(image), harmonise(CHANGES[change](image))
    assert changed.frame.modality == "mammogram"
    assert changed.frame.inverted == change.startswith("negative")
    assert likeness(plain.pixels, changed.pixels) > 0.95
    assert abs(plain.pixels.mean() - changed.pixels.mean()) < 0.03


@pytest.mark.parametrize("flipped", [False, True])
def test_a_mask_follows_its_image_there_and_back(flipped):
    image, mass = (own[:, ::-1] for own in breast(0))
    pixels, _, frame = harmonise(image, flipped=flipped)
    inside = frame.into(mass, pixels.shape) > 0.5
    assert pixels[inside].mean() > 0.8
    assert np.sum((frame.back(inside, mass.shape) > 0.5) != mass) < 0.05 * mass.sum()


def test_a_frame_is_a_crop_and_a_flip():
    values = np.random.default_rng(0).random((40, 60), "f4")
    frame = Frame(box=(0.25, 0.75, -0.1, 0.5), mirrored=True)
    crop = np.pad(values[10:30, :30], [(0, 0), (6, 0)])[:, ::-1]
    np.testing.assert_allclose(frame.into(values, (20, 36)), crop, atol=1e-6)
    halved = crop.reshape(10, 2, 18, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(frame.into(values, (10, 18)), halved, atol=1e-6)
    kept = np.pad(values[10:30, :30], [(10, 10), (0, 30)])
    np.testing.assert_allclose(frame.back(crop, (40, 60)), kept, atol=1e-6)


@pytest.mark.parametrize("margin", [0, 0.1, 0.25, 1])
def test_a_scan_is_cut_out_of_its_screen(margin):
    screen = np.full((480, 640), margin, "f4")
    screen[100:400, 140:500], screen[:40] = scan(0), 0.4
    screen[120:300, 100:112] = np.linspace(1, 0, 180)[:, None]
    frame = harmonise(lettered(screen, 530, 120)).frame
    assert frame.modality == "ultrasound"
    found = np.multiply(frame.box, [480, 480, 640, 640])
    np.testing.assert_allclose(found, [100, 400, 140, 500], atol=6)


def test_a_sector_keeps_its_shape():
    y, x = np.mgrid[:300, :360]
    fan = (abs(np.arctan2(x - 180, y + 80)) < 0.45) & (y > 20) & (np.hypot(x - 180, y + 80) < 360)
    _, tissue, frame = harmonise(scan(1) * fan)
    assert frame.modality == "ultrasound"
    assert np.mean((frame.back(tissue, fan.shape) > 0.5) == fan) > 0.96


def test_pictograms_and_calipers_are_painted_over_and_a_cyst_is_kept():
    clean = scan(2)
    clean[100:160, 100:180] = 0
    marked = clean.copy()
    marked[-45:, -45:] = 0.7
    marked[130, 95:108] = marked[124:137, 101] = 1
    (plain, *_), (pixels, tissue, _) = harmonise(clean), harmonise(marked)
    assert abs(pixels - plain)[112:130, 84:100].max() < 0.1
    assert pixels[-30:, -30:].mean() < 0.3
    assert tissue[105:135, 90:130].all()
    assert not tissue[-30:, -30:].any()


def test_tall_pixels_count_as_height():
    squat = cv2.resize(scan(3), (360, 150), interpolation=cv2.INTER_AREA)
    assert harmonise(squat).frame.box[1] > 1.5
    assert harmonise(squat, pixel_aspect=2).frame.box[1] == pytest.approx(1)


@pytest.mark.parametrize("modality", [None, "mammogram", "ultrasound", "other"])
def test_any_image_gives_a_view(modality):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (28, 28), (3, 900), (48, 48), (60, 300), (200, 130)]:
        dots = (rng.random(shape) > 0.99).astype("f4")
        halves = np.broadcast_to(np.arange(shape[1]) > shape[1] / 2, shape)
        for image in (np.zeros(shape), np.ones(shape), rng.random(shape), dots, 1 - dots, halves):
            pixels, tissue, _ = harmonise(image, (42, 28), modality)
            assert pixels.shape == tissue.shape == (42, 28)
            assert 0 <= pixels.min() <= pixels.max() <= 1


def test_a_crop_is_only_resized():
    crop = breast(0)[0][120:280, :120]
    assert modality_of(crop) == "other"
    np.testing.assert_allclose(harmonise(crop, crop.shape).pixels, crop, atol=1e-6)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="modality"):
        harmonise(scan(0), modality="MRI")
    with pytest.raises(InputError, match="grey image"):
        harmonise(255 * scan(0))
