import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from references.make_j48 import held_out, tables
from sklearn.utils.estimator_checks import check_estimator

from mammojax.estimators import C45Classifier

J48 = json.loads((Path(__file__).parents[1] / "references/j48.json").read_text())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    assert {check["status"] for check in check_estimator(C45Classifier())} <= {"passed", "skipped"}


@pytest.mark.parametrize("name", J48)
def test_held_out_predictions_agree_with_j48(name, request):
    original = None
    if name == "original":
        original = request.getfixturevalue("real_data") / "wisconsin/breast-cancer-wisconsin.data"
    X, y = tables(original)[name]
    ours = [C45Classifier().fit(X[~test], y[~test]).predict(X[test]) for test in held_out(len(y))]
    agreement = np.mean(np.concatenate(ours) == np.array([*"".join(J48[name])], int))
    print(f"{name}: {agreement:.2%}")
    assert agreement >= 0.99


def test_a_missing_value_goes_down_both_branches():
    X = pd.DataFrame({"size": [1.0] * 6 + [5.0] * 2 + [np.nan] * 2})
    tree = C45Classifier().fit(X, [*"aaaaaabbaa"])
    assert tree.export_text() == "size <= 1: a (7.5)\nsize > 1: b (2.5/0.5)"
    np.testing.assert_allclose(tree.predict_proba(X[7:9]), [[0.2, 0.8], [0.8, 0.2]])


def test_units_make_no_difference():
    X, y = tables(None)["wdbc"]
    plain, tiny = (C45Classifier().fit(X * scale, y) for scale in (1, 2.0**-40))
    np.testing.assert_array_equal(plain.counts_, tiny.counts_)
