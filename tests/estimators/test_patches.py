from dataclasses import replace

import cv2
import numpy as np
import pytest
from pictures import write
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from mammojax.commands.applying import apply
from mammojax.commands.explain import explain
from mammojax.config import load_config
from mammojax.data import load_dataset
from mammojax.data.images.annotations import Annotation, Circle
from mammojax.errors import InputError
from mammojax.estimators import AveragingClassifier, PatchClassifier
from mammojax.estimators.patches import classifier as patches
from mammojax.estimators.patches import probes
from mammojax.features import tokens
from mammojax.imaging.markings import without_markings
from mammojax.models.familiarity import Familiarity
from mammojax.models.inputs import ImageInput
from mammojax.models.inspection import embeddings
from mammojax.models.new_samples import new_images
from mammojax.models.recipe import Recipe
from mammojax.models.saving import Model
from mammojax.selection import folds

PATCH, WIDTH = 14, 384


class Brightness:
    """Stands in for the backbone: a token holds its patch's mean grey, and noise."""

    images_at_once = 32

    def __init__(self, *_, **__):
        pass

    def __call__(self, tiles):
        side = tiles.shape[1] // PATCH
        grey = tiles.reshape(-1, side, PATCH, side, PATCH).mean(axis=(2, 4))
        generators = (np.random.default_rng(int(tile.sum() * 1000)) for tile in tiles)
        maps = np.array([rng.standard_normal((side, side, 4 * WIDTH), "f4") for rng in generators])
        maps[..., :8] += 12 * grey[..., None]
        return maps


@pytest.fixture
def films(monkeypatch):
    """Breasts on the left or right of a dark film. Every second one has a small bright lesion."""
    monkeypatch.setattr(tokens, "FrozenBackbone", Brightness)
    monkeypatch.setattr(patches, "load_transformer", lambda _: (None, {}))
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X, masks = np.zeros((80, 128, 128), np.float32), np.zeros((80, 128, 128), np.uint8)
    for row, left in enumerate(rng.choice([0, 64], 80)):
        X[row, 16:112, left : left + 64] = rng.uniform(0.35, 0.45, (96, 64))
        centre = (rng.integers(12, 52, 2) + np.array([left, 30])).tolist()
        cv2.circle(masks[row], centre, 8, int(y[row]), cv2.FILLED)
    return X + 0.4 * masks, y, masks > 0


def test_annotations_teach_it_where_a_new_films_lesion_is(films):
    X, y, masks = films
    model = PatchClassifier(tile_size=42, random_state=0).fit(X[:50], y[:50], lesions=masks[:50])
    assert model.films_
    assert roc_auc_score(y[50:], model.predict_proba(X[50:])[:, 1]) > 0.9
    found = zip(model.lesion_maps(X[51::2]), masks[51::2], strict=True)
    assert np.mean([mask.flat[heat.argmax()] for heat, mask in found]) > 0.8


def test_marks_on_nothing_do_not_leak_into_the_held_out_scores(films):
    X, y, masks = films
    model = PatchClassifier(tile_size=42, random_state=0).fit(X - 0.4 * masks, y, lesions=masks)
    assert roc_auc_score(y, model.held_out_[1][:, 1]) < 0.8


@pytest.mark.parametrize("annotated", [True, False])
def test_held_out_scores_owe_nothing_to_their_folds_labels_or_masks(annotated, films, monkeypatch):
    X, y, masks = films
    fold = np.arange(80) // 16 == 2
    # The folds are stratified, so they would follow the labels.
    monkeypatch.setattr(folds, "inner_folds", lambda *_: np.arange(80) // 16)

    def held_out(y, masks):
        model = PatchClassifier(tile_size=42, use_lesions=annotated, random_state=0)
        rows, scores = model.fit(X, y, lesions=masks).held_out_
        assert rows.tolist() == list(range(80))
        return scores

    before = held_out(y, masks)
    after = held_out(y ^ fold, np.where(fold[:, None, None], masks[:, ::-1, ::-1], masks))
    np.testing.assert_array_equal(after[fold], before[fold])
    assert (after[~fold] != before[~fold]).all()


def test_held_out_scores_are_those_of_a_model_of_the_other_folds(films, monkeypatch):
    X, y, masks = films
    monkeypatch.setattr(folds, "inner_folds", lambda labels, *_: np.arange(len(labels)) // 16)
    monkeypatch.setattr(patches, "_ENOUGH_HELD_OUT", 8)
    model = PatchClassifier(tile_size=42, random_state=0)
    rows, scores = model.fit(X, y, lesions=masks).held_out_
    assert rows.tolist() == list(range(16))
    expected = model.fit(X[16:], y[16:], lesions=masks[16:]).predict_proba(X[:16])
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_two_groups_of_a_class_leave_their_folds_unscored(films):
    X, y, masks = films
    model = PatchClassifier(tile_size=42, random_state=0)
    assert model.fit(X[:4], y[:4], lesions=masks[:4]).held_out_ is None
    y[:2] = 2
    rows, _ = model.fit(X, y, lesions=masks).held_out_
    assert len(rows) == 48 and 2 not in y[rows]


def test_its_map_is_shown_as_a_lesion_map(films, tmp_path):
    X, y, masks = films
    for row in range(3):
        write(tmp_path / f"new/{row}.png", np.uint8(255 * X[row]))
    inputs = ImageInput(128, None, None, False)
    ids, samples = new_images(tmp_path / "new", 128, None, False)
    fitted = PatchClassifier(tile_size=42, random_state=0).fit(X[:20], y[:20], lesions=masks[:20])
    rows, pipeline = np.arange(3), make_pipeline(fitted)
    familiarity = Familiarity.of(samples, 128, rows, rows)
    model = Model(pipeline, inputs, ["a", "b"], "b", True, familiarity, None)
    memory = {"hashes": rows, "labels": y[rows], "groups": rows}
    np.savez(tmp_path / "training.npz", embeddings=embeddings(pipeline, X[rows]), **memory)
    explain(apply(model, samples), ids, tmp_path, tmp_path / "out")
    names = sorted(path.name for path in tmp_path.glob("out/*.png"))
    assert names == ["1-0-lesion.png", "2-1-lesion.png", "3-2-lesion.png"]
    page = (tmp_path / "out/explanations.html").read_text()
    assert page.count("<figcaption>Lesion map") == 3 and "Grad-CAM" not in page


def test_it_works_without_annotations_and_tells_scans_from_films(films):
    X, y, _ = films
    scans = 0.3 + X / 2 + 0.1 * y[:, None, None]
    model = PatchClassifier(tile_size=42, random_state=0).fit(scans[:50], y[:50])
    assert not model.films_ and model.lesion_maps(scans[:1]) is None
    assert model.predict_proba(scans[50:]).shape == (30, 2)
    with pytest.raises(InputError, match="two groups or more"):
        model.fit(scans, y, groups=y)


def test_the_probe_is_fishers_discriminant(monkeypatch):
    monkeypatch.setattr(probes, "_SHRINKAGE", 0)
    rng = np.random.default_rng(0)
    X, shares = rng.normal(size=(100, 5)) @ rng.normal(size=(5, 5)), np.arange(100) < 20
    X[shares] += 1
    sums = probes.Sums.empty(2, 5)
    sums.add({"tokens": X, "inside": np.ones(100, bool)}, 1, shares.astype(float))
    weights, offset = probes.fit_probes([sums], np.arange(0))
    scores = (X @ weights + offset)[:, 0]
    expected = LinearDiscriminantAnalysis().fit(X, shares).decision_function(X)
    np.testing.assert_allclose(scores, (expected - expected.mean()) / expected.std(), atol=1e-3)


def test_markings_go_and_the_tissue_stays():
    tissue = cv2.GaussianBlur(np.random.default_rng(0).random((224, 224), "f4"), (0, 0), 3) - 0.2
    cv2.circle(tissue, (60, 60), 20, 0.9, cv2.FILLED)
    marked = cv2.drawMarker(tissue.copy(), (150, 150), 1.0, cv2.MARKER_CROSS, 12, 2)
    change = np.abs(without_markings(marked) - tissue)
    assert change[120:].max() < 0.1 and change.mean() < 0.002


def test_averaging_is_the_mean_of_its_members():
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    members = {"a": LogisticRegression(), "b": GaussianNB()}
    found = AveragingClassifier(members).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        2 * found, sum(m.fit(X, y).predict_proba(X) for m in members.values())
    )


def test_annotations_are_part_of_a_run_only_if_a_model_learns_from_them(scans):
    plain = load_dataset(scans)
    marked = replace(plain, annotations=(Annotation((Circle(5, 5, 3),)),) * len(plain))
    assert marked.fingerprint() == plain.fingerprint()
    assert marked.fingerprint(with_lesions=True) != plain.fingerprint(with_lesions=True)
    recipes = [Recipe.of(n, load_config(n).models[n].to_dict()) for n in ("best", "rbfnn", "cnn")]
    assert [recipe.takes_lesions for recipe in recipes] == [True, True, False]
