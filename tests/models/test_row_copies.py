import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

from mammojax.models.row_copies import find_row_copies, row_fingerprints

RNG = np.random.default_rng(0)
WDBC = RNG.permutation(load_breast_cancer().data)
CLINIC = np.column_stack(
    [RNG.integers(30, 80, 600), RNG.normal(25, 4, 600), RNG.lognormal(size=(600, 4))]
)
CLINIC[RNG.random(CLINIC.shape) < 0.05] = np.nan
TABLES = {
    "wdbc": WDBC,
    "wine": RNG.permutation(load_wine().data),
    "diabetes": load_diabetes(scaled=False).data,
    "gaps": CLINIC,
    "wide": RNG.normal(size=(200, 400)) * 10.0 ** RNG.integers(-6, 7, 400),
}
CHANGES = {
    "4 decimals": lambda values: values.round(4),
    "2 decimals": lambda values: values.round(2),
    "half up": lambda values: np.floor(values * 1000 + 0.5) / 1000,
    "cut short": lambda values: np.trunc(values * 1000) / 1000,
    "3 digits": lambda values: np.char.mod("%.3g", values).astype(float),
    "float32": lambda values: values.round(3).astype(np.float32).astype(float),
    "one column": lambda values: np.column_stack([values[:, :-1], values[:, -1].round(1)]),
}


def remembered(values):
    return row_fingerprints(values, np.arange(len(values)))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("table", TABLES)
def test_saved_again_the_training_rows_are_found_and_no_others(table, change):
    values, half = TABLES[table], len(TABLES[table]) // 2
    kept, changed = remembered(values[:half]), CHANGES[change](values)
    found = find_row_copies(kept, changed).found
    assert found[:half].all() and found[half:].mean() < 0.01
    assert not find_row_copies(kept, changed[half:]).found.any()


@pytest.mark.parametrize("change", ["2 decimals", "3 digits"])
def test_the_originals_of_rounded_training_rows_are_found(change):
    found = find_row_copies(remembered(CHANGES[change](WDBC[:300])), WDBC).found
    assert np.flatnonzero(found).tolist() == list(range(300))


def test_heavy_rounding_is_said_to_cost_new_rows_too():
    found, (caveat,) = find_row_copies(remembered(WDBC[:400]), WDBC.round())
    assert found[:400].all() and "of new rows would pass for duplicates" in caveat


def test_one_rounded_row_is_found_among_new_ones():
    values = np.vstack([WDBC[7].round(3), WDBC[300:]])
    found, caveats = find_row_copies(remembered(WDBC[:300]), values)
    assert np.flatnonzero(found).tolist() == [0] and not caveats


@pytest.mark.parametrize("step", [1, 0.5])
def test_coarse_rows_are_copies_only_beyond_chance(step):
    training, new = step * np.random.default_rng(0).integers(1, 6, (2, 300, 4))
    found, (caveat,) = find_row_copies(remembered(training), new)
    assert not found.any() and "chance explains" in caveat
    assert find_row_copies(remembered(training), training).found.all()


@pytest.mark.parametrize("columns", [1, 2, 3, 6, 30])
def test_what_is_kept_does_not_give_a_column_back(columns):
    values = np.random.default_rng(0).normal(size=(400, columns))
    kept = remembered(values)
    assert np.linalg.matrix_rank(kept["weights"]) <= columns // 2
    solved = kept["sums"] @ np.linalg.pinv(kept["weights"]) + kept["centres"]
    assert ((solved - values[kept["sum_groups"]]).std(axis=0) > 0.35).all()


def test_a_model_with_hashes_alone_finds_exact_copies_and_says_what_it_cannot():
    kept = {key: remembered(WDBC)[key] for key in ("hashes", "twin_share")}
    assert find_row_copies(kept, WDBC).found.all()
    (caveat,) = find_row_copies(kept, WDBC.round(2)).caveats
    assert "only exact copies" in caveat
