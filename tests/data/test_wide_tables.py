import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer

from mammojax.data import load_dataset
from mammojax.data.tables import numbers
from mammojax.estimators.adapters import MedianImputer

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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_medians_are_those_of_scikit_learn(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, 40)).astype(dtype)
    X[rng.random(X.shape) < np.linspace(0, 1, 40)] = np.nan
    expected = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
    np.testing.assert_array_equal(MedianImputer().fit_transform(X), expected, strict=True)
