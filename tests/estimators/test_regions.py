import dataclasses

import numpy as np
import pytest
from scipy import ndimage
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from mammojax import run
from mammojax.commands import run as experiment
from mammojax.commands.predict import predict
from mammojax.config import load_config
from mammojax.data import load_dataset, loading
from mammojax.data.readers.phantom import phantom
from mammojax.errors import InputError
from mammojax.estimators import RegionClassifier
from mammojax.estimators.regions import stages
from mammojax.models.recipe import Recipe


@pytest.fixture(scope="module")
def crops():
    """Synthetic images, half of them with a bright lesion: images, labels, masks."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices((48, 64))
    y = np.arange(24) % 2
    centres = rng.uniform(15, 33, (24, 2, 1, 1))
    masks = (np.hypot(rows - centres[:, 0], columns - centres[:, 1]) < 7) & (y[:, None, None] > 0)
    grain = ndimage.gaussian_filter(rng.normal(size=masks.shape), (0, 1, 1))
    return 0.5 + 0.1 * grain + 0.25 * masks, np.array(["clear", "lesion"])[y], masks


def test_a_test_films_annotations_do_not_change_its_prediction(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "phantom", lambda: phantom(patients=12))
    config, dataset = load_config("rbfnn"), load_dataset("phantom")
    config.protocol, config.models.rbfnn.image_size = "paper", 192

    def predictions(name, stripped):
        kept = [
            None if i in stripped else a
            for i, a in zip(dataset.ids, dataset.annotations, strict=True)
        ]
        changed = dataclasses.replace(dataset, annotations=tuple(kept))
        monkeypatch.setattr(experiment, "load_dataset", lambda *_, **__: changed)
        return run(config, "phantom", tmp_path / name).predictions.set_index("id")

    annotated = predictions("all", set())
    tested, column = set(annotated.index), "p_malignant"
    assert (annotated["label"] != "normal").any()
    assert predictions("test", tested).equals(annotated)
    assert not predictions("train", set(dataset.ids) - tested)[column].equals(annotated[column])
    saved = predict(tmp_path / "all/models/rbfnn", "phantom").set_index("id")
    np.testing.assert_allclose(saved.loc[annotated.index, column], annotated[column], atol=1e-6)


def test_regions_are_labelled_by_the_lesions_they_hit():
    mask = np.zeros((100, 200), bool)
    mask[10:30, 100:140] = True
    hit, too_large, elsewhere = (0.2, 0.6, 0.15), (0.2, 0.6, 0.17), (0.6, 0.2, 0.04)
    places = np.array([too_large, hit, hit, elsewhere, hit, hit])
    regions = stages.Regions(np.array([0, 0, 0, 0, 1, 2]), places, None, None)
    targets = np.array([1, 1, 0])
    labels, marked = stages.region_labels(regions, targets, [mask, None, mask & False])
    assert (labels.tolist(), marked.tolist()) == ([2, 1, -1, 2, -1, 0], [1])
    labels, marked = stages.region_labels(regions, targets, [None] * 3)
    assert (labels.tolist(), marked.tolist()) == ([1, 1, 1, 1, 1, 0], [])


def test_a_film_is_judged_by_its_suspicious_regions():
    film, chances = np.array([0, 0, 2]), np.array([0.9, 0.5, 0.2])
    scores = np.array([[1, 0], [0, 1], [0.3, 0.7]])
    pooled = stages.mean_by_odds(scores, chances, film, 3)
    np.testing.assert_allclose(pooled, [[0.9, 0.1], [0.5, 0.5], [0.3, 0.7]], atol=1e-6)
    signs = stages.suspicion(chances, stages.Regions(film, None, None, np.c_[[2, 2, 5]]), 3)
    np.testing.assert_allclose(np.exp(signs[:, 0]), [9, 0, 0.25], atol=1e-3)
    assert signs[:, 1].tolist() == [2, 0, 5]


@pytest.mark.parametrize("marked", ["large small", "large", ""])
def test_three_classes_are_learned_whichever_are_marked(marked):
    rng, (rows, columns) = np.random.default_rng(1), np.indices((64, 64))
    kinds = np.arange(36) % 3
    y, radii = np.array(["large", "none", "small"])[kinds], np.array([12, 0, 5])[kinds]
    centres = rng.uniform(22, 42, (36, 2, 1, 1))
    masks = np.hypot(rows - centres[:, 0], columns - centres[:, 1]) < radii[:, None, None]
    images = 0.5 + 0.1 * ndimage.gaussian_filter(rng.normal(size=masks.shape), (0, 1, 1))
    images += 0.25 * masks
    lesions = [mask if name in marked else None for mask, name in zip(masks, y, strict=True)]
    model = RegionClassifier(LogisticRegression(), random_state=0)
    model.fit(images[:27], y[:27], lesions=lesions[:27])
    assert (model.detector_ is not None) == (marked == "large small")
    np.testing.assert_allclose(model.predict_proba(images[27:]).sum(axis=1), 1)
    assert model.score(images[27:], y[27:]) >= (6 if model.detector_ is None else 8) / 9


def test_a_rare_class_is_predicted_unless_the_shares_are_asked_for(crops):
    images, y, masks = crops
    rows = np.r_[0:16:2, 1, 3]

    def fitted(class_weight):
        model = RegionClassifier(LogisticRegression(), class_weight=class_weight, random_state=0)
        return model.fit(images[rows], y[rows], lesions=masks[rows])

    assert fitted("balanced").score(images[16:], y[16:]) == 1
    assert fitted(None).predict_proba(images[rows])[:, 1].mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("estimator", "annotated", "dark"),
    [(None, True, False), (SVC(), True, True), (LogisticRegression(), False, False)],
)
def test_learns_bright_or_dark_lesions_with_or_without_masks(crops, estimator, annotated, dark):
    images, y, masks = crops
    images = 1 - images if dark else images
    model = RegionClassifier(estimator, random_state=0)
    model.fit(images[:16], y[:16], lesions=masks[:16] if annotated else None)
    assert model.ultrasound_ == dark
    assert model.score(images[16:], y[16:]) == 1
    blank = model.predict_proba(np.zeros((1, 48, 64)))
    assert blank.sum() == pytest.approx(1)
    assert not annotated or blank[0, 0] > 0.5


def test_one_film_of_each_class_fits_and_gives_a_figure(crops):
    images, y, masks = (part[:2] for part in crops)
    model = RegionClassifier(LogisticRegression(), shape=False).fit(images, y, lesions=masks)
    assert model.detector_.n_features_in_ == 12
    (figure,) = model.figures(images, None).values()
    assert len(figure.axes) == 2 * 5
    assert figure.axes[-1].collections


def test_bad_input_is_refused(crops):
    images, y, _ = (part[:4] for part in crops)
    with pytest.raises(InputError, match="blank"):
        RegionClassifier().fit(images * 0, y)
    with pytest.raises(InputError, match="mask"):
        RegionClassifier().fit(images, y, lesions=[1, 2, 3, 4])
    entry = load_config("rbfnn").models.rbfnn.to_dict()
    for change in ({"regions": {"modality": "mri"}}, {"image_components": 5}, {"regions": 1}):
        with pytest.raises(InputError, match=r"models\.a\.regions"):
            Recipe.of("a", entry | change)
