"""The tokens of harmonised views, from a small transformer with random weights."""

import jax
import numpy as np
import pytest
from drawn import breast, scan
from pictures import write_dicom
from PIL import Image

from mammojax import progress
from mammojax.data.images.collection import Images, survey
from mammojax.data.images.sources import FileSource
from mammojax.features import views
from mammojax.features.figures import harmonising_figures
from mammojax.features.views import View, frame_of, harmonised_views, tokens_of, view_records
from mammojax.imaging.harmonising import harmonise
from mammojax.networks.backbones.vit import VisionTransformer
from mammojax.platforms import portable

NETWORK = VisionTransformer(depth=2, width=16, heads=2, hidden=32, grid=4)
VIEW = View((70, 42), (42, 42), (0.5, 1.0), dtype="float32")


@pytest.fixture(scope="module")
def weights():
    shapes = jax.eval_shape(NETWORK.init, jax.random.key(0), np.zeros((1, 14, 14, 1), "f4"))
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda own: rng.normal(0, 0.3, own.shape).astype("f4"), shapes)


def on_disk(paths):
    sources = list(map(FileSource, paths))
    return Images.of(sources, survey(sources)).resized(16)


@pytest.fixture
def pictures():
    return [np.rint(255 * own).astype("u1") for own in (breast(0)[0], scan(0), 1 - breast(1)[0])]


@pytest.fixture
def images(pictures, tmp_path):
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    return on_disk(sorted(tmp_path.glob("*.png")))


def test_records_hold_the_tokens_of_each_files_own_view(images, pictures, weights):
    records = view_records(images, NETWORK, weights, VIEW)
    with portable():  # JAX's own attention is the reference.
        network = jax.jit(NETWORK.clone(taps=(1,)).apply)
        for record, picture in zip(records, pictures, strict=True):
            pixels, _, frame = harmonise(picture / 255, VIEW.shapes(14))
            maps = np.asarray(network(weights, pixels[None, ..., None]))[0]
            assert frame_of(record) == frame
            assert (abs(tokens_of(record) - maps[..., :32]) < record["scale"] / 2 + 1e-3).all()
            np.testing.assert_allclose(record["summary"], maps[0, 0, 32:], atol=1e-3)
    assert [record["inside"].shape for record in records] == [(5, 3), (3, 3), (5, 3)]


def test_tokens_are_computed_once_and_a_lone_image_gets_the_same(images, weights, monkeypatch):
    alone = view_records(images[2], NETWORK, weights, VIEW)[0]
    view_records(images, NETWORK, weights, VIEW)
    monkeypatch.delattr(views, "harmonise")
    again = view_records(images, NETWORK, weights, VIEW)[2]
    np.testing.assert_allclose(tokens_of(again), tokens_of(alone), atol=alone["scale"].max() * 1.1)


def test_a_header_gives_the_modality_and_the_shape_of_pixels(tmp_path):
    squat = np.rint(255 * scan(0)[::2]).astype("u1")
    write_dicom(tmp_path / "a.dcm", squat, 8, Modality="US", PixelSpacing=[0.2, 0.1])
    write_dicom(tmp_path / "b.dcm", squat, 8, Modality="MG")
    first, second = harmonised_views(on_disk(sorted(tmp_path.glob("*.dcm"))), VIEW)
    assert first.frame.box == pytest.approx((0, 1, 0, 1))
    assert (first.frame.modality, second.frame.modality) == ("ultrasound", "mammogram")


def test_the_figure_shows_each_image_twice(images):
    (figure,) = harmonising_figures(images, VIEW).values()
    titles = [axes.get_title() for axes in figure.axes]
    assert titles == ["mammogram", "ultrasound", "mammogram, negative", "", "", ""]


def test_progress_is_logged_with_the_time_left(monkeypatch):
    clock = iter(range(0, 1000, 20))
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    lines = []
    monkeypatch.setattr(progress._log, "info", lambda text, *values: lines.append(text % values))
    assert list(progress.with_progress("abcde", 5, "Work")) == list("abcde")
    assert lines == ["Work: 40%, 0:01:00 left", "Work: 80%, 0:00:20 left"]
