import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skfuzzy
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from mammojax import imaging
from mammojax.data import read_image
from mammojax.errors import InputError
from mammojax.imaging.texture import GLCM_FEATURES

ROWS, COLUMNS = np.indices((256, 256))


def disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) <= radius


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def film(seed=0):
    """A synthetic film with a label, an edge strip and tape: image, breast, muscle, mass."""
    rng = np.random.default_rng(seed)
    inside = 1 - (COLUMNS / 170) ** 2 - ((ROWS - 100) / 140) ** 2
    breast, muscle = inside > 0, COLUMNS / rng.uniform(45, 75) + ROWS / rng.uniform(110, 160) < 1
    mass = disc(rng.uniform(110, 170), rng.uniform(60, 100), rng.uniform(7, 16))
    grain = ndimage.gaussian_filter(rng.normal(size=(256, 256)), 2)
    image = np.clip(5 * inside, 0, 1) ** 0.5 * (0.5 + 0.1 * grain + 0.2 * muscle + 0.12 * mass)
    image[40:75, 178:210] = image[:, 244:] = 0.95
    image[:14] *= 0.5
    return image.astype(np.float32), breast & (ROWS >= 14), muscle & (ROWS >= 14), mass


@pytest.mark.parametrize("size", [3, 5])
def test_median_filter_matches_scipy(size):
    image = np.random.default_rng(0).random((20, 31), np.float32)
    expected = ndimage.median_filter(image, size, mode="nearest")
    np.testing.assert_array_equal(imaging.median_filter(image, size), expected)


@pytest.mark.parametrize("seed", range(6))
def test_the_chain_finds_breast_muscle_and_mass_on_either_side(seed):
    image, breast, muscle, mass = (part[:, :: (-1) ** seed] for part in film(seed))
    (found,) = imaging.segment([np.kron(image, np.ones((2, 2)))])
    assert dice(found.breast, breast) > 0.97
    assert not found.breast[image > 0.9].any() and not found.breast[:13].any()
    assert dice(found.muscle, muscle) > 0.9
    assert dice(found.regions[0], mass) > 0.85
    assert not any((region & (found.muscle | ~found.breast)).any() for region in found.regions)
    np.testing.assert_allclose(found.places()[0, :2] * 256, np.argwhere(mass).mean(0), atol=1.5)
    names = imaging.TEXTURE_FEATURES + imaging.SHAPE_FEATURES
    first = dict(zip(names, found.features()[0], strict=True))
    assert first["roundness"] > 0.95 and 0.08 < first["rise"] < 0.14


def test_a_view_without_muscle_loses_none_of_its_breast():
    image = np.clip(5 * (1 - (COLUMNS / 170) ** 2 - ((ROWS - 128) / 120) ** 2), 0, 1) ** 0.5 / 2
    assert not imaging.pectoral_mask(image, imaging.breast_mask(image)).any()


def test_ultrasound_lesions_are_dark():
    lesion = disc(100, 150, 35)
    speckle = np.random.default_rng(0).rayleigh(size=lesion.shape)
    (found,) = imaging.segment([np.clip(speckle * (0.3 - 0.22 * lesion), 0, 1)], ultrasound=True)
    assert dice(found.regions[0], lesion) > 0.9


def test_a_result_does_not_depend_on_the_other_images():
    images = [film(seed)[0] for seed in range(6)]
    for image, together in zip(images, imaging.segment(images), strict=True):
        (alone,) = imaging.segment([image])
        np.testing.assert_array_equal(alone.centres, together.centres)
        np.testing.assert_array_equal(alone.features(), together.features())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ultrasound", [False, True])
def test_any_shape_and_content_gives_finite_features(ultrasound):
    rng, images = np.random.default_rng(0), []
    for shape in [(1, 1), (1, 40), (700, 2), (5, 7), (33, 300), (300, 90), (64, 64)]:
        noise = ndimage.gaussian_filter(rng.random(shape), 2)
        images += [np.zeros(shape), np.ones(shape), noise, noise > 0.5, rng.random(shape) > 0.99]
    for index, found in enumerate(imaging.segment(images, ultrasound)):
        assert len(found.regions) <= (0 if index % 5 < 2 else imaging.MOST_REGIONS)
        assert np.isfinite(found.features()).all() and np.isfinite(found.centres).all()


@pytest.mark.parametrize(
    "image", [np.ones((4, 4, 3)), np.full((4, 4), 255), np.full((4, 4), np.nan), np.ones((0, 4))]
)
def test_what_is_no_grey_image_is_refused(image):
    with pytest.raises(InputError, match=r"\[0, 1\]"):
        next(imaging.segment([image]))


@pytest.mark.parametrize("seed", range(5))
def test_glcm_matches_scikit_image_with_and_without_a_mask(seed):
    rng = np.random.default_rng(seed)
    levels, shape = rng.integers(2, 40), rng.integers(3, 30, 2)
    greys = ndimage.uniform_filter(rng.integers(levels, size=shape), 2) * (seed > 0)
    for masked in (greys, np.where(rng.random(shape) < 0.7, greys, -1)):
        pairs = graycomatrix(masked + 1, [1], np.arange(4) * np.pi / 4, levels + 1, symmetric=True)
        expected = [graycoprops(pairs[1:, 1:], name).mean() for name in GLCM_FEATURES]
        np.testing.assert_allclose(imaging.glcm_features(masked, levels), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_run_lengths_match_a_walk_along_each_line(seed):
    greys = np.random.default_rng(seed).integers(-1, 3, (7 + seed, 9))
    pixels, expected = {at: grey for at, grey in np.ndenumerate(greys) if grey >= 0}, []
    for dy, dx in [(0, 1), (1, 1), (1, 0), (1, -1)]:
        runs = []
        for (y, x), grey in pixels.items():
            if pixels.get((y - dy, x - dx)) != grey:
                end = next(n for n in range(99) if pixels.get((y + n * dy, x + n * dx)) != grey)
                runs.append((grey + 1.0, end))
        shade, length = np.transpose(runs)
        alike = [np.mean(values == values[:, None]) for values in (shade, length)]
        emphases = [np.mean(values**power) for values in (length, shade) for power in (-2, 2)]
        expected.append([*emphases[:2], *alike, len(runs) / len(pixels), *emphases[2:]])
    np.testing.assert_allclose(imaging.run_features(greys, 3), np.mean(expected, axis=0))


def test_texture_ignores_gain_and_whatever_lies_outside_the_mask():
    image, mask = np.random.default_rng(0).integers(64, size=(256, 256)) / 64, disc(50, 60, 20)
    changed = np.where(mask, image / 2 + 0.25, 1)
    expected = imaging.texture_features(image, mask)
    np.testing.assert_array_equal(imaging.texture_features(changed, mask), expected)
    with pytest.raises(InputError, match="at least one pixel"):
        imaging.texture_features(image, mask & False)
    with pytest.raises(InputError, match="whole numbers"):
        imaging.glcm_features(image, 16)


def ackley(x):
    ripple = jnp.exp(jnp.cos(2 * jnp.pi * x).mean())
    return 20 + jnp.e - 20 * jnp.exp(-0.2 * jnp.sqrt(jnp.square(x).mean())) - ripple


def rastrigin(x):
    return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * jnp.pi * x))


def griewank(x):
    return 1 + jnp.sum(x**2) / 4000 - jnp.cos(x / jnp.sqrt(jnp.arange(1, len(x) + 1))).prod()


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def sphere(x):
    return jnp.sum(x**2)


def median_optimum(search, functions, bounds, dimensions, shift=0.0):
    """For each function, the median over nine seeds of the least value found."""

    def one(index, key):
        bound = jnp.full(dimensions, jnp.array(bounds, float)[index])
        return search(
            lambda x: jax.lax.switch(index, functions, x - shift * bound), -bound, bound, key
        )

    keys = jax.random.split(jax.random.key(0), 9)
    all_seeds = jax.jit(jax.vmap(one, (None, 0)))
    return np.array([np.median(all_seeds(index, keys).value) for index in range(len(functions))])


def test_the_swarm_finds_the_optimum_of_standard_functions():
    def search(*arguments):
        return imaging.chicken_swarm(*arguments, birds=100, rankings=100)

    functions = [sphere, ackley, rastrigin, griewank]
    assert (median_optimum(search, functions, [100, 32, 5.12, 600], 20) < 1e-4).all()


def test_the_narrowing_swarm_finds_optima_away_from_the_origin():
    def search(*arguments):
        return imaging.narrowing_swarm(*arguments, boxes=16, birds=100, rankings=5)

    functions = [sphere, ackley, rastrigin, rosenbrock]
    assert (median_optimum(search, functions, [100, 32, 5.12, 5], 2, shift=0.37) < 1e-4).all()


def test_the_swarm_keeps_to_its_bounds_and_avoids_nan():
    def slope(x):
        return jnp.where(x[0] > 1.8, jnp.nan, 1e30 * x.sum())

    best = imaging.chicken_swarm(slope, np.ones(2), np.full(2, 2.0), jax.random.key(0))
    np.testing.assert_array_equal(best.position, [1, 1])


def assert_no_worse_than_c_means(samples):
    histograms = imaging.Histogram(*np.stack([imaging.grey_histogram(s) for s in samples], axis=1))
    for pixels, centres, *histogram in zip(
        samples, np.asarray(imaging.fuzzy_centres(histograms)), *histograms, strict=True
    ):
        theirs = skfuzzy.cmeans(pixels[None], 4, 2, 1e-5, 1000, seed=0)[4][-1]
        ours = np.square(imaging.memberships(pixels, centres) * (pixels - centres[:, None])).sum()
        assert ours <= theirs * (1 + 1e-5)
        from_histogram = imaging.fuzzy_objective(centres, imaging.Histogram(*histogram))
        assert from_histogram * len(pixels) == pytest.approx(ours, rel=1e-4)


def test_fuzzy_centres_are_no_worse_than_scikit_fuzzys():
    rng = np.random.default_rng(0)
    assert_no_worse_than_c_means(
        [np.rint(rng.beta(*rng.uniform(0.5, 6, 2), 2000) * 255) / 255 for _ in range(4)]
    )


def test_on_mias_films(mias):
    films = [read_image(mias / f"mdb{number:03d}.pgm") for number in (28, 184, 271, 315)]
    assert_no_worse_than_c_means([f[imaging.breast_mask(f)][::60].astype(float) for f in films])
    circles = [(338, 314, 56), (352, 624, 114), (784, 270, 68), (516, 447, 93)]
    for found, (x, y, radius) in zip(imaging.segment(films), circles, strict=True):
        rows, columns, areas = found.places().T * [[1024], [1024], [1024**2]]
        is_inside = np.hypot(rows - (1024 - y), columns - x) < radius
        assert (is_inside & (areas < 4 * np.pi * radius**2)).any()
