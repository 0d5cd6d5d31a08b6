"""The image cache, and the grouping of duplicates."""

import itertools
import os

import cv2
import numpy as np
import pytest
from pictures import augmented, texture, write, write_all

from mammojax.data import load_dataset
from mammojax.data.images import sources
from mammojax.data.readers.phantom import phantom
from mammojax.errors import InputError


def pixels_of(folder, size=16):
    return np.asarray(load_dataset(folder, image_sizes=[size]).inputs.resized(size))


def test_each_file_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    write_all(tmp_path, ["a/1.bmp", "a/2.bmp", "b/3.bmp"])
    decoded, decode = [], sources.decode
    monkeypatch.setattr(sources, "decode", lambda path: decoded.append(path.name) or decode(path))
    before = pixels_of(tmp_path)
    np.testing.assert_array_equal(pixels_of(tmp_path), before)
    assert sorted(decoded) == ["1.bmp", "2.bmp", "3.bmp"]

    # The same size and the same modification time.
    status = (tmp_path / "a/2.bmp").stat()
    os.utime(write(tmp_path / "a/2.bmp", texture(9)), ns=(status.st_atime_ns, status.st_mtime_ns))
    expected = cv2.resize(texture(9) / 255, (16, 16), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(pixels_of(tmp_path)[1], expected, atol=1e-4)
    assert decoded[3:] == ["2.bmp"]


def test_a_data_set_takes_one_bit_depth(tmp_path):
    write(tmp_path / "a/dark.png", np.full((16, 16), 1000, np.uint16))
    write(tmp_path / "b/bright.png", np.full((16, 16), 4000, np.uint16))
    write(tmp_path / "b/eight.png", np.full((16, 16), 51, np.uint8))
    np.testing.assert_allclose(
        pixels_of(tmp_path)[:, 0, 0], [1000 / 4095, 4000 / 4095, 0.2], atol=1e-4
    )


def test_every_unreadable_file_is_named(tmp_path):
    write_all(tmp_path, ["a/good.png", "b/good.png"])
    for number in range(12):
        (tmp_path / f"a/bad{number}.jpg").write_bytes(b"junk"[:number])
    (tmp_path / "b/link.png").symlink_to("nowhere")
    with pytest.raises(InputError, match="13 image") as caught:
        load_dataset(tmp_path)
    assert all(f"bad{number}.jpg" in str(caught.value) for number in range(12))


def annotated(image):
    marked = cv2.putText(image.copy(), "RT 10:00", (8, 180), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)
    return cv2.drawMarker(marked, (60, 90), 255)


CHANGES = {
    "re-encoded": lambda image: cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0
    ),
    "halved": lambda image: cv2.resize(image, (96, 96), interpolation=cv2.INTER_AREA),
    "stretched": lambda image: cv2.resize(image, (400, 220)),
    "mirrored": np.fliplr,
    "quarter turn": np.rot90,
    "cropped": lambda image: image[25:-10, 15:-20],
    "annotated": annotated,
    "augmented": lambda image: augmented(image, np.random.default_rng(int(image.sum()))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_nothing_else(change, tmp_path):
    for number, entry in enumerate(phantom(6).entries):
        image = entry.source.load()
        write(tmp_path / f"a/{number:02d}.png", image)
        write(tmp_path / f"b/{number:02d}.png", CHANGES[change](image))
    assert load_dataset(tmp_path).groups.tolist() == [*range(12)] * 2


def test_busi_duplicates_match_the_published_list(real_data):
    dataset = load_dataset(real_data / "busi")
    lines = (real_data / "busi/benign-duplicates.txt").read_text().splitlines()
    listed = {frozenset(p) for line in lines for p in itertools.combinations(line.split(";"), 2)}
    group_of = {
        name.split("/")[-1][:-4]: g for name, g in zip(dataset.ids, dataset.duplicates, strict=True)
    }
    benign = [name for name in group_of if name.startswith("benign")]
    found = {
        frozenset((a, b))
        for a, b in itertools.combinations(benign, 2)
        if group_of[a] == group_of[b]
    }
    assert len(found & listed) >= 0.99 * len(listed)
    assert len(found & listed) >= 0.98 * len(found)
    assert group_of["benign (433)"] == group_of["malignant (145)"]
    assert 450 <= dataset.group_count < len(set(dataset.duplicates))


def test_renamed_copies_of_mias_films_join_their_film_and_no_other_woman(mias, tmp_path):
    """Set MAMMOJAX_TEST_FILMS=322 to try every film."""
    count, rng = int(os.environ.get("MAMMOJAX_TEST_FILMS", 40)), np.random.default_rng(20270102)
    numbers = iter(rng.permutation(9 * count))
    origin = {}
    for film in range(count):
        image = cv2.imread(mias / f"mdb{film + 1:03d}.pgm", cv2.IMREAD_GRAYSCALE)
        for copy, pixels in enumerate([image, *(augmented(image, rng) for _ in range(8))]):
            name = f"{'ab'[film % 2]}/{next(numbers)}.jpg"
            write(tmp_path / name, pixels, quality=int(rng.integers(70, 96)))
            origin[name] = film, copy
    dataset = load_dataset(tmp_path)
    groups = np.empty((count, 9), int)
    for name, group in zip(dataset.ids, dataset.groups, strict=True):
        groups[origin[name]] = group
    share = (groups[:, 1:] == groups[:, :1]).mean()
    print(f"{share:.2%} of copies share their film's group")
    assert share >= 0.99
    assert sum(len(set(woman)) for woman in groups.reshape(-1, 18)) == dataset.group_count
    assert dataset.is_original.all()  # No original is known, so all are scored.
