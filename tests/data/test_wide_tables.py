import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer

from mammojax.data import load_dataset
from mammojax.data.tables import numbers
from mammojax.estimators.adapters import MedianImputer
from mammojax.models.familiarity import _principal_axes

CELLS = ["", "NA", "nan", "-nan", "inf", "1_0", "7", "-3", "1e3", "1e999", "1.5", "0.250", "1.234"]
CELLS += ["1,234", "2,5", "1.234.567", ".", "-", "5.", "+.5", "1 000", "4%", "e", "\u0663", "1-2"]


def test_plain_columns_are_read_as_any_others(monkeypatch):
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame(rng.choice(rng.choice(CELLS, 4), (2, 4)), dtype="str") for _ in range(150)
    ]
    quick = [numbers.parse_numbers(own) for own in tables]
    monkeypatch.setattr(numbers, "_plain", lambda cells: None)
    for table, own in zip(tables, quick, strict=True):
        expected = numbers.parse_numbers(table)
        pd.testing.assert_frame_equal(own.values, expected.values)
        assert own.doubtful == expected.doubtful


def test_a_row_may_be_longer_than_a_cell_and_the_roles_are_still_found(save):
    rng, patient = np.random.default_rng(0), np.arange(40) // 2
    values = rng.normal(size=(40, 7500))
    values[3, 5] = np.nan
    table = pd.DataFrame(values).add_prefix("gene")
    table = table.assign(
        patient=[f"P{own}" for own in patient],
        side=rng.choice(["left", "right"], 40),
        diagnosis=np.where(patient % 2, "benign", "malignant"),
    )
    dataset = load_dataset(save(table))
    assert dataset.group_count == 20
    assert dataset.inputs.schema["side"] == ["left", "right"]
    np.testing.assert_array_equal(dataset.inputs.values[:, :7500], values)
    assert dataset.inputs.gaps().sum().loc[lambda own: own > 0].to_dict() == {"gene5": 1}


def panel(kind, rng, rows=120, columns=400):
    """Whole numbers that have nothing to do with anybody."""
    values = {
        "counts": lambda: rng.poisson(np.exp(rng.normal(5, 4, columns)), (rows, columns)),
        "scores": lambda: rng.integers(20, 80, (rows, columns)),
        "flags": lambda: rng.random((rows, columns)) < rng.random(columns),
        "genotypes": lambda: rng.binomial(2, rng.random(columns) / 2, (rows, columns)),
    }[kind]()
    return pd.DataFrame(values.astype(int)).add_prefix("g")


@pytest.mark.parametrize("kind", ["counts", "scores", "flags", "genotypes"])
def test_every_column_of_a_panel_is_a_feature_and_joins_nobody(kind, save):
    rng = np.random.default_rng(0)
    table = panel(kind, rng, columns=2000).astype("Int64")
    table.iloc[::7, 3] = None
    dataset = load_dataset(save(table.assign(diagnosis=np.repeat(["benign", "malignant"], 60))))
    assert dataset.group_count == 120
    np.testing.assert_array_equal(dataset.inputs.values, table.to_numpy(float, na_value=np.nan))


@pytest.mark.parametrize("sign", ["labels", "looks", "blocks", "series", "code", "zeros", "name"])
def test_a_patient_is_found_in_the_middle_of_a_panel(sign, save):
    rng = np.random.default_rng(1)
    sizes = np.full(40, 3) if sign == "series" else rng.integers(1, 6, 40)
    patient = np.repeat(np.arange(40), sizes)
    patient = patient if sign == "blocks" else rng.permutation(patient)
    table = panel("counts", rng, len(patient))
    if sign == "looks":
        table = pd.DataFrame(rng.poisson(table.iloc[patient]), columns=table.columns)
    small = rng.choice(np.arange(110, 900), 40, replace=False)
    ids = {
        "blocks": np.arange(40) + 200,
        "series": np.arange(40) + 200,
        "code": rng.integers(10**6, 10**7, 40),
        "zeros": np.array([f"{own:05}" for own in small]),
    }.get(sign, small)
    table.insert(217, name := "patient" if sign == "name" else "g_", ids[patient])
    is_malignant = patient % 2 if sign == "labels" else rng.integers(0, 2, len(patient))
    dataset = load_dataset(save(table.assign(diagnosis=np.where(is_malignant, "M", "B"))))
    np.testing.assert_array_equal(dataset.groups, pd.factorize(patient)[0])
    assert list(dataset.inputs.schema) == list(table.columns.drop(name))


def test_rows_that_are_copies_do_not_make_ids_of_long_counts(save):
    rng = np.random.default_rng(3)
    table = panel("counts", rng, rows=60)
    table["diagnosis"] = rng.choice(["benign", "malignant"], 60)
    dataset = load_dataset(save(pd.concat([table, table])))
    np.testing.assert_array_equal(dataset.groups, np.tile(np.arange(60), 2))
    assert len(dataset.inputs.schema) >= 399  # One may stand for the pairs.


def test_a_counter_and_a_copy_of_the_label_are_no_features_of_a_panel(save):
    rng = np.random.default_rng(2)
    table, is_malignant = panel("counts", rng), rng.integers(0, 2, 120)
    table["g100"], table["g200"] = np.arange(120), is_malignant
    dataset = load_dataset(save(table.assign(diagnosis=np.where(is_malignant, "M", "B"))))
    odd = {name: role for name, role in dataset.roles.items() if role != "feature"}
    assert odd == {"g100": "counter", "g200": "giveaway", "diagnosis": "label"}


@pytest.mark.parametrize("rank", [2, 30])
def test_the_axes_of_a_wide_table_are_those_of_its_svd(rank):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, 500))
    lengths, axes = _principal_axes(values, 10)
    _, expected, vectors = np.linalg.svd(values, full_matrices=False)
    np.testing.assert_allclose(lengths, expected[:10], atol=1e-8)
    np.testing.assert_allclose(np.abs(axes @ vectors[:10].T), np.diag(lengths > 0), atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_medians_are_those_of_scikit_learn(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, 40)).astype(dtype)
    X[rng.random(X.shape) < np.linspace(0, 1, 40)] = np.nan
    expected = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
    np.testing.assert_array_equal(MedianImputer().fit_transform(X), expected, strict=True)
