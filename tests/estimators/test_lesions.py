import cv2
import jax
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from mammojax.errors import InputError
from mammojax.estimators import LesionClassifier
from mammojax.estimators.lesions import classifier, codes, edges
from mammojax.features import views
from mammojax.networks import lesion_heads
from mammojax.networks.backbones import to_json
from mammojax.networks.backbones.vit import VisionTransformer
from mammojax.selection import folds

PATCH, WIDTH, SIZE = 14, 8, 128


class Brightness:
    """Stands in for the backbone: a token holds the greys of its patch's quarters, and noise."""

    images_at_once = 32

    def __init__(self, network, *_, **__):
        self.features = (len(network.taps) + 2) * WIDTH

    def __call__(self, images):
        count, rows, columns = len(images), *(side // PATCH for side in images.shape[1:])
        greys = images.reshape(count, rows, 2, 7, columns, 2, 7).mean(axis=(3, 6))
        generators = (np.random.default_rng(int(image.sum() * 1000)) for image in images)
        maps = np.array([rng.normal(0, 0.03, (rows, columns, self.features)) for rng in generators])
        maps[..., :16] += np.tile(greys.swapaxes(2, 3).reshape(count, rows, columns, 4), 4)
        return maps.astype(np.float32)


@pytest.fixture(autouse=True)
def backbone(monkeypatch):
    monkeypatch.setattr(views, "FrozenBackbone", Brightness)
    network = to_json(VisionTransformer(width=WIDTH))
    monkeypatch.setattr(classifier, "load_transformer", lambda _: (network, {}))


def scans(count, seed=0):
    """Synthetic: speckle between black margins. Every second scan has a dark, round lesion."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    X, masks = np.zeros((count, SIZE, SIZE), "f4"), np.zeros((count, SIZE, SIZE), np.uint8)
    for row in range(count):
        X[row, :, 24:] = cv2.blur(rng.uniform(0.2, 0.9, (SIZE, SIZE - 24)), (5, 1))
        centre = rng.integers((48, 24), 104).tolist()
        cv2.circle(masks[row], centre, 18, int(y[row]), cv2.FILLED)
    return X * (1 - 0.7 * masks), y, masks > 0


def films(count):
    """Synthetic: breasts on either side, some as negatives. Every second has a bright lesion."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    X, masks = np.zeros((count, SIZE, SIZE), "f4"), np.zeros((count, SIZE, SIZE), np.uint8)
    for row in range(count):
        cv2.ellipse(X[row], (0, 64), (80, 58), 0, 0, 360, 1.0, cv2.FILLED)
        cv2.circle(masks[row], rng.integers((15, 40), (50, 88)).tolist(), 8, int(y[row]), -1)
        X[row] *= rng.uniform(0.3, 0.5, (SIZE, SIZE)) + 0.4 * masks[row]
        if rng.random() < 0.5:
            X[row], masks[row] = X[row, :, ::-1].copy(), masks[row, :, ::-1].copy()
        X[row] = 1 - X[row] if rng.random() < 0.3 else X[row]
    return X, y, masks > 0


def small(**options):
    return LesionClassifier(**{"tile_size": 94, "heads": 2, "random_state": 0} | options)


def dice(model, X, masks):
    found = np.array([outline.mask(SIZE, SIZE) for outline in model.outlines(X)])
    return 2 * (found & masks).sum() / (found.sum() + masks.sum())


def test_a_few_masks_teach_it_to_outline_new_scans_and_leave_normal_ones_empty():
    X, y, masks = scans(80)
    some = [mask if row % 4 == 1 else None for row, mask in enumerate(masks[:60])]
    model = small(films=False).fit(X[:60], y[:60], lesions=some)
    assert (model.predict(X[60:]) == y[60:]).all()
    assert dice(model, X[61::2], masks[61::2]) > 0.8
    assert not any(outline.mask(SIZE, SIZE).any() for outline in model.outlines(X[60::2]))
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-5)
    assert len(model.embed(X[:3])) == 3


def test_where_every_class_has_lesions_the_map_decides_whether_there_is_one():
    X, _, masks = scans(80)
    model = small(films=False).fit(X[:60], np.arange(60) // 2 % 2, lesions=masks[:60])
    found = [outline.mask(SIZE, SIZE).any() for outline in model.outlines(X[60:])]
    assert found == [False, True] * 10


def test_it_learns_mammograms_from_labels_alone_and_takes_a_scan_among_them():
    X, y, _ = films(100)
    X[1] = scans(2)[0][1]
    model = small().fit(X[:70], y[:70])
    assert model.modality_ == "mammogram"
    assert roc_auc_score(y[70:], model.predict_proba(X[70:])[:, 1]) > 0.9
    assert model.outlines(X) is None and model.lesion_maps(X) is None


def test_it_learns_tiny_scans_from_labels_alone():
    X, y, _ = scans(80)
    X = np.array([cv2.resize(image, (28, 28), interpolation=cv2.INTER_AREA) for image in X])
    model = small().fit(X[:60], y[:60])
    assert model.modality_ == "other" and model.outlines(X) is None
    assert (model.predict(X[60:]) == y[60:]).all()


def test_its_maps_lie_on_the_lesions_of_mirrored_and_negative_mammograms():
    X, y, masks = films(70)
    model = small().fit(X[:50], y[:50], lesions=masks[:50])
    found = zip(model.lesion_maps(X[51::2]), masks[51::2], strict=True)
    assert np.mean([mask.flat[heat.argmax()] for heat, mask in found]) >= 0.8


def test_a_head_owes_nothing_to_its_folds_labels_or_masks(monkeypatch):
    X, y, masks = scans(24)
    # The folds are stratified, so they would follow the labels.
    monkeypatch.setattr(folds, "inner_folds", lambda *_: np.arange(24) // 12)
    first = np.arange(24) < 12
    turned = np.where(first[:, None, None], np.roll(masks, 1, axis=0)[:, ::-1], masks)
    before, after = (
        small(films=False, epochs=2).fit(X, labels, lesions=own).variables_["params"]
        for labels, own in ((y, masks), (y ^ first, turned))
    )
    for name in ("lesions_kernel", "votes_kernel"):
        np.testing.assert_allclose(after[name][0], before[name][0], atol=1e-6)
        assert abs(after[name][1] - before[name][1]).max() > 1e-3


def test_held_out_scores_of_random_labels_are_at_chance():
    X, y, masks = scans(120)
    rows, scores = small(films=False).fit(X[::2], y[:60], lesions=masks[:60]).held_out_
    assert rows.tolist() == list(range(60))
    assert roc_auc_score(y[:60], scores[:, 1]) < 0.75


def test_it_builds_on_a_fitted_model():
    X, y, masks = scans(80)
    public = small(films=False).fit(X[:60], y[:60], lesions=masks[:60])
    local = small(films=False, epochs=2, heads=3, start_from=FrozenEstimator(public))
    local.fit(X[60:68], y[60:68])
    assert dice(local, X[69::2], masks[69::2]) > 0.7
    assert not any(outline.mask(SIZE, SIZE).any() for outline in local.outlines(X[68::2]))
    assert local.fit(X[60:72], np.arange(12) % 3).predict_proba(X[:2]).shape == (2, 3)
    with pytest.raises(InputError, match="trained on ultrasound images"):
        local.set_params(films=True).fit(X, y)
    with pytest.raises(InputError, match="needs a fitted LesionClassifier"):
        small(start_from=small()).fit(X, y)


def test_each_class_needs_two_groups():
    X, y, masks = scans(4)
    with pytest.raises(InputError, match="two groups or more"):
        small().fit(X, y, groups=y)
    model = small(films=False, epochs=1).fit(X, y, lesions=masks)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-6)


def test_codes_are_the_tissues_standardised_tokens_less_their_mean():
    rng = np.random.default_rng(0)
    record = {"tokens": rng.integers(-127, 128, (6, 5, 4)).astype(np.int8)}
    record |= {"scale": rng.uniform(0.1, 1, 4), "offset": rng.normal(size=4)}
    tissue = rng.random((6, 5)) < 0.7
    tokens = views.tokens_of(record)[tissue]
    other = tokens + 9
    found = codes.encode(record, tissue, codes.fit_spread([tokens, other]))
    expected = scale(np.vstack([tokens, other]))[: len(tokens)]
    expected -= expected.mean(axis=0)
    np.testing.assert_allclose(found[tissue, :-1], codes.STEPS * expected, atol=0.51)
    assert not found[~tissue].any() and found[tissue, -1].all()


def test_pooling_ignores_the_background_and_the_amount_of_tissue():
    scores = np.random.default_rng(0).normal(size=(6, 2)).astype("f4")
    larger = np.vstack([scores, scores, scores + 50])
    pooled = lesion_heads.log_mean_exp(larger, np.arange(18)[:, None] < 12)
    np.testing.assert_allclose(pooled, logsumexp(scores, axis=0) - np.log(6), atol=1e-5)


def test_a_patch_is_compared_with_the_place_where_the_draft_is_high():
    x = np.random.default_rng(0).normal(size=(1, 1, 4, 8, 3)).astype("f4")
    draft = np.zeros((1, 1, 4, 8, 1), "f4")
    draft[..., 1, 6, :] = 50
    found = lesion_heads._compared(x, draft)[0, 0, 3, 2]
    own, lesion = x[0, 0, 3, 2], x[0, 0, 1, 6]
    np.testing.assert_allclose(found, [*own, *lesion, *abs(own - lesion), 2, 2], atol=1e-5)


def test_a_mask_follows_its_scan_into_the_varied_view():
    X, _, masks = scans(8)
    plain, varied = (views.harmonised_views(X[1::2], views.View(), variant=n) for n in (0, 1))
    assert len({own.frame.box for own in varied} - {own.frame.box for own in plain}) == 4
    for (pixels, tissue, frame), mask in zip(varied, masks[1::2], strict=True):
        marked = frame.into(mask, pixels.shape) > 0.5
        smooth = cv2.blur(pixels, (9, 9))
        assert roc_auc_score(marked[tissue], -smooth[tissue]) > 0.99


def test_the_heads_convolution_is_that_of_jax():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 7, 5, 3)).astype("f4"), rng.normal(size=(27, 4)).astype("f4")
    expected = jax.lax.conv_general_dilated(
        x, kernel.reshape(3, 3, 3, 4), (1, 1), "SAME", None, (2, 2), ("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(
        lesion_heads._neighbours(x[None], 2)[0] @ kernel, expected, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_misplaced_map_is_drawn_to_the_edge_of_the_lesion_and_keeps_its_peak(seed):
    X, _, masks = scans(2, seed)
    heat = 0.8 * cv2.GaussianBlur(np.roll(masks[1], 3, axis=0).astype("f4"), (0, 0), 4)
    drawn = edges.along_edges(heat, X[1])
    before, after = (((own > own.max() / 2) != masks[1]).sum() for own in (heat, drawn))
    assert after < 0.7 * before
    assert drawn.min() >= 0 and drawn.max() == pytest.approx(heat.max())
