import numpy as np
import pytest

from mammojax.imaging import CONTEXT_FEATURES, Seed, calcification_score, context_features
from mammojax.imaging.filters import blurred, working_copy

ROWS, COLUMNS = np.indices((512, 512)) - 256.5
DISTANCE, ANGLE = np.hypot(ROWS, COLUMNS), np.arctan2(ROWS, COLUMNS)
DISC = 0.4 + 0.2 * (DISTANCE < 32)


def measured(image):
    image = image.astype(np.float32)
    small = working_copy(image)
    (row,) = context_features(image, small, np.ones(small.shape, bool), [Seed(128, 128, 16, 1)])
    assert np.isfinite(row).all()
    return dict(zip(CONTEXT_FEATURES, row, strict=True))


@pytest.mark.parametrize("slope", [0, 3e-4])
def test_a_discs_contrast_is_its_height_on_any_slope(slope):
    found = measured(DISC + slope * COLUMNS)
    for name in ("near_contrast", "far_contrast", "median_contrast", "least_contrast"):
        assert found[name] == pytest.approx(0.2, abs=0.002)
    assert found["radial_gradient"] > (0.8 if slope else 0.95)


def test_a_ridge_has_no_least_contrast():
    found = measured(0.4 + 0.2 * (abs(ROWS) < 32))
    assert found["near_contrast"] > 0.1
    assert found["least_contrast"] < 0.02


def test_margins_spicules_and_shadows_are_told_apart():
    plain, outside = measured(DISC), DISTANCE > 32
    assert measured(blurred(DISC, 6))["sharpness"] < plain["sharpness"] - 0.5
    lobed = 0.4 + 0.2 * (32 + 9 * np.sin(9 * ANGLE) > DISTANCE)
    assert measured(lobed)["raggedness"] > plain["raggedness"] + 0.5
    for pattern, sign in ((np.cos(24 * ANGLE), 1), (np.cos(DISTANCE / 2), -1)):
        lines = np.maximum(pattern, 0) ** 2
        bright = measured(DISC + 0.05 * outside * lines)
        assert sign * bright["far_spicules"] > 0.1
    assert measured(DISC + 0.1 * outside * (abs(COLUMNS) < ROWS))["shadow"] > 0.09


def test_the_other_breast_measures_the_same():
    grain = blurred(np.random.default_rng(0).normal(size=DISC.shape), 3)
    image = DISC + 0.2 * grain
    # The seed's centre lies between pixels 256 and 257.
    mirrored = np.roll(image[:, ::-1], 2, axis=1)
    assert measured(mirrored) == pytest.approx(measured(image), rel=0.15, abs=0.02)


def test_no_seed_gives_no_row():
    image = np.zeros((256, 256), np.float32)
    assert context_features(image, image, image > 0, []).shape == (0, len(CONTEXT_FEATURES))


def test_clustered_spots_score_and_dust_or_vessels_do_not():
    film = 0.5 + 0.005 * np.random.default_rng(0).normal(size=DISC.shape)
    breast = np.ones((256, 256), bool)

    def score(rows, columns):
        marked = film.copy()
        marked[rows, columns] += 0.2
        return calcification_score(marked, breast)

    plain, offsets = score([], []), np.array([[0, 9, -8, 12, -11, 3], [0, 7, 10, -9, -6, 16]])
    assert score(*(256 + offsets)) > 3 * plain > 0
    assert score(*(256 + 12 * offsets)) < 1.3 * plain
    assert score(slice(None), 256) < 1.3 * plain
    assert calcification_score(film * 0, breast) == calcification_score(film, ~breast) == 0
