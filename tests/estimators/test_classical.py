import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mammojax import run
from mammojax.commands import run as experiment
from mammojax.config import base_config, load_config
from mammojax.data import load_dataset
from mammojax.errors import InputError, TrainingError
from mammojax.estimators.adapters import CalibratedByGroup
from mammojax.models.saving import load_model
from mammojax.selection import GroupedFolds


def test_zaylaa2024_matches_plain_scikit_learn_on_the_same_folds(tmp_path):
    results = run("papers/zaylaa2024", workdir=tmp_path)
    knn = results.predictions.query("model == 'knn'").sort_values(
        "id", key=lambda ids: ids.astype(int)
    )
    dataset = load_dataset("wdbc")
    plain = make_pipeline(StandardScaler(), KNeighborsClassifier(9, weights="distance", p=1))
    folds = PredefinedSplit(knn["fold"])
    expected = cross_val_predict(
        plain, dataset.inputs.values, dataset.labels, cv=folds, method="predict_proba"
    )
    np.testing.assert_allclose(knn["p_malignant"], expected[:, 1])
    assert results.predictions.groupby("id")["fold"].nunique().eq(1).all()
    assert len(results.metrics["comparisons"]["pairs"]) == 6
    assert "Wilcoxon&#39;s test cannot reach" in (tmp_path / "report.html").read_text()


def test_a_search_picks_by_group(patients, save, tmp_path):
    """One neighbour looks perfect if a patient's near-identical rows straddle the inner split."""
    rng = np.random.default_rng(0)
    frame = patients.drop_duplicates("patient_id").copy()
    frame[["size", "texture", "shape"]] = (
        rng.normal(size=(90, 3)) + 0.9 * (frame[["diagnosis"]] == "malignant").to_numpy()
    )
    frame = frame.loc[frame.index.repeat(4)]
    frame["shape"] += rng.normal(0, 1e-3, len(frame))
    config = base_config()
    config.models.knn = {"estimator": "KNeighborsClassifier", "search": {"n_neighbors": (1, 41)}}
    for table, chosen in ((frame, 41), (frame.drop(columns="patient_id"), 1)):
        run(config, save(table), tmp_path / str(chosen))
        assert load_model(tmp_path / f"{chosen}/models/knn").pipeline[-1].n_neighbors == chosen


def test_results_by_subgroup(tmp_path):
    config = load_config("classical")
    results = run(config, "phantom", tmp_path, only=["naive_bayes"])
    fatty = results.predictions.query("density == 'F'")
    found = results.metrics["subgroups"]["density"]["F"]
    assert found["samples"] == len(fatty)
    assert found["models"]["naive_bayes"]["accuracy"]["value"] == pytest.approx(
        (fatty.label == fatty.predicted).mean()
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"estimator": "Forest"}, "choose from .*AdaBoost"),
        ({"estimator": "SVC", "trees": 3}, "SVC takes no trees"),
        ({"estimator": "SVC", "search": {"c": (1, 2)}}, "search: SVC takes no c"),
        ({"estimator": "SVC", "image_features": "sift"}, "choose from pixels"),
        ({"estimator": "KNeighborsClassifier", "n_neighbors": 999}, "cannot train on wdbc"),
    ],
)
def test_bad_entries(entry, message, tmp_path):
    config = base_config()
    config.models.mine = entry
    with pytest.raises((InputError, TrainingError), match=message):
        experiment.run(config, workdir=tmp_path)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_svm_on_a_shared_kernel_is_scikit_learns(kernel):
    X, y = make_classification(130, 150, n_informative=20, n_classes=3, random_state=0)
    ours = CalibratedByGroup(SVC(kernel=kernel), 0).fit(X[:100], y[:100])
    folds = list(GroupedFolds(seed=0).split(X[:100], y[:100], np.arange(100)))
    svm = SVC(kernel=kernel, gamma=1 / (150 * X[:100].var()))
    theirs = CalibratedClassifierCV(svm, cv=folds, ensemble=False)
    wanted = theirs.fit(X[:100], y[:100]).predict_proba(X[100:])
    assert ours.kernel_
    np.testing.assert_allclose(ours.predict_proba(X[100:]), wanted, atol=1e-4)
