"""A user's estimator, from the config to a prediction in another process."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import MAIN, finish, start
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from mammojax import predict, run
from mammojax.config import base_config, resolve
from mammojax.errors import InputError
from mammojax.files.user_code import imported, source_digest
from mammojax.models.recipe import Recipe
from mammojax.models.saving import load_model

# The mixin comes last, so scikit-learn does not take it for a classifier; and it has no scores.
CENTROIDS = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

POWER = 2

def distance(X, centre):
    return (np.abs(X - centre) ** POWER).sum(axis=1)

class Centroids(BaseEstimator, ClassifierMixin):
    def __init__(self, shrink=1.0):
        self.shrink = shrink

    def fit(self, X, y):
        self.centres_ = [self.shrink * X[y == own].mean(axis=0) for own in np.unique(y)]
        return self

    def predict(self, X):
        return np.argmin([distance(X, centre) for centre in self.centres_], axis=0)
"""
CONFIG = """
from mammojax.config import base_config

def get_config():
    config = base_config()
    config.folds = 2
    config.models.beside = {"estimator": "methods:Centroids", "shrink": 0.9, "scale": True}
    config.models.inside = {"estimator": Centroids, "shrink": 0.9, "scale": True}
    return config
"""


def config_of(**entries):
    config = base_config()
    config.folds = 2
    for name, entry in entries.items():
        config.models[name] = entry
    return config


def defined(source, name="Centroids"):
    """As in a notebook's cell."""
    exec(source, names := {"__name__": "__main__"})
    return names[name]


class NeedsGroups(ClassifierMixin, BaseEstimator):
    def __init__(self, prior):
        self.prior = prior

    def fit(self, X, y, groups=None):
        assert len(set(groups)) < len(groups) == len(y)
        self.classes_, self.inner_ = np.unique(y), GaussianNB(priors=self.prior).fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


class Brightness(ClassifierMixin, BaseEstimator):
    """Takes images, and sets none of scikit-learn's usual attributes."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def fit(self, X, y):
        self.inner = GaussianNB().fit(X.mean(axis=(1, 2))[:, None], y)
        return self

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X):
        return self.inner.predict_proba(X.mean(axis=(1, 2))[:, None])


@pytest.mark.usefixtures("no_report")
def test_an_estimator_of_images_gets_an_array(scans, tmp_path):
    results = run(config_of(m={"estimator": Brightness, "image_size": 16}), scans, tmp_path)
    assert results.metrics["models"]["m"]["auc"]["value"] == 1
    found = predict(tmp_path / "models/m", scans, trust=[Brightness])
    assert (found["predicted"] == found["id"].str.partition("/")[0]).all()


def test_classes_in_and_beside_a_config_train_resume_and_predict(patients, tmp_path, monkeypatch):
    (study := tmp_path / "project").mkdir()
    (study / "methods.py").write_text(CENTROIDS)
    (study / "study.py").write_text(CENTROIDS + CONFIG)
    patients.to_csv(tmp_path / "table.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(MAIN.parent))
    command = "--config=project/study.py", "--data=table.csv", "--workdir=run"
    finish(start(*command))
    first = pd.read_csv("run/predictions.csv")
    assert "Centroids (shrink = 0.9) with Platt scaling" in Path("run/report.html").read_text()

    next(Path("run/folds/inside").glob("0-1*")).unlink()
    assert finish(start(*command))[0].count(": split") == 1
    pd.testing.assert_frame_equal(pd.read_csv("run/predictions.csv"), first)

    def predicting(name, *words):
        return start("predict", f"--model=run/models/{name}", f"--out={name}.csv", *words)

    refusal = finish(predicting("inside", command[1]), status=1)[0]
    assert "--trust=study.Centroids" in refusal
    assert "Traceback" not in refusal
    finish(predicting("inside", command[1], "--trust=project/study.py:Centroids"))
    monkeypatch.setenv("PYTHONPATH", f"{MAIN.parent}:{study}")
    finish(predicting("beside", command[1], "--trust=methods.Centroids"))
    found = pd.read_csv("inside.csv")
    pd.testing.assert_frame_equal(found, pd.read_csv("beside.csv"))
    assert (found["predicted"] == patients["diagnosis"]).mean() > 0.9

    (study / "methods.py").write_text(CENTROIDS.replace("argmin", "argmax"))
    assert "differs in models.beside.estimator.source" in finish(start(*command), status=1)[0]
    refusal = finish(predicting("beside", command[1], "--trust=methods:Centroids"), status=1)[0]
    assert "the code of methods.Centroids as it was then" in refusal


@pytest.mark.usefixtures("no_report")
def test_a_name_a_class_and_an_object_give_the_same_model(patients, save, tmp_path):
    forms = ["LogisticRegression", "sklearn.linear_model:LogisticRegression", LogisticRegression]
    forms += ["sklearn.linear_model.LogisticRegression", LogisticRegression(C=5)]
    entries = {f"m{n}": {"estimator": own, "C": 0.1, "scale": True} for n, own in enumerate(forms)}
    entries["whole"] = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    found = run(config_of(**entries), save(patients), tmp_path / "run").predictions
    scores = found.pivot(index="id", columns="model", values="p_malignant")
    assert scores.shape[1] == 6
    assert np.ptp(scores.to_numpy(), axis=1).max() < 1e-12
    assert (forms[-1].C, hasattr(forms[-1], "coef_")) == (5, False)


@pytest.mark.usefixtures("no_report")
def test_pipelines_searches_and_stacks_run_like_ours(patients, save, tmp_path):
    patients.loc[::9, "size"] = np.nan
    steps = (
        KNNImputer(),
        FunctionTransformer(np.arcsinh),
        SelectKBest(f_classif, k=2),
        "passthrough",
    )
    members = [("trees", ExtraTreesClassifier(5)), ("own", NeedsGroups((0.5, 0.5)))]
    config = config_of(
        steps={"estimator": make_pipeline(*steps, SVC()), "search": {"svc__C": (0.1, 1)}},
        tuned=GridSearchCV(RidgeClassifier(), {"alpha": np.logspace(0, 1, 2)}, cv=2),
        stack=StackingClassifier(members, cv=2),
        own={"estimator": NeedsGroups, "prior": (0.4, 0.6)},
    )
    data, workdir = save(patients), tmp_path / "run"
    results = run(config, data, workdir)
    assert min(own["auc"]["value"] for own in results.metrics["models"].values()) > 0.9
    assert results.predictions["flagged"].notna().all()
    words = {name: own["description"] for name, own in results.metrics["fitted"].items()}
    assert "transformed by SelectKBest (k = 2)" in words["steps"]
    assert "median" not in words["steps"]
    assert "it chose {'alpha'" in words["tuned"]
    assert "ExtraTreesClassifier (n_estimators = 5)" in words["stack"]
    for name in ("steps", "tuned"):
        assert len(predict(workdir / "models" / name, data)) == len(patients)
    trees = load_model(workdir / "models/stack", [NeedsGroups]).pipeline[-1].estimators_[0]
    assert trees.random_state == config.seed

    stored = json.loads((workdir / "config.json").read_text())["config"]["models"]
    assert stored["tuned"]["estimator"]["parameters"]["estimator"]["parameters"]["alpha"] == 1
    assert run(config, data, workdir).predictions.equals(results.predictions)
    members[0][1].max_depth = 2
    with pytest.raises(InputError, match=r"differs in models\.stack\.estimator\.parameters"):
        run(config, data, workdir)


@pytest.mark.usefixtures("no_report")
def test_a_notebooks_class_resumes_and_loads_from_a_file(patients, save, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    data, model = save(patients), tmp_path / "run/models/m"
    for _ in range(2):  # The cell is run again.
        run(config_of(m=defined(CENTROIDS)()), data, tmp_path / "run")
    with pytest.raises(InputError, match=r"--trust=SCRIPT\.py:Centroids"):
        load_model(model, trust=["__main__.Other"])
    with pytest.raises(InputError, match="No module named 'absent'"):
        load_model(model, trust=["absent.Centroids"])
    for trusted in (defined(CENTROIDS), f"{save(CENTROIDS, 'cell.py')}:Centroids"):
        assert load_model(model, [trusted]).pipeline.predict(
            [[3000, 2, 2], [0, 0, 0]]
        ).tolist() == [1, 0]


def test_the_digest_follows_what_a_class_does_and_nothing_else():
    first = source_digest(defined(CENTROIDS))
    assert source_digest(defined(f"# A remark.\nOTHER = 1\n{CENTROIDS}")) == first
    changes = [
        ("POWER = 2", "POWER = 1"),
        (".sum(", ".max("),
        ("=1.0", "=2.0"),
        ("argmin", "argmax"),
    ]
    digests = {source_digest(defined(CENTROIDS.replace(*change))) for change in changes}
    assert len(digests - {first}) == len(changes)


def test_the_digest_covers_a_constant_from_another_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "powers.py").write_text("POWER = 2")
    (tmp_path / "uses.py").write_text(CENTROIDS.replace("POWER = 2", "from powers import POWER"))
    first = source_digest(kind := imported("uses:Centroids"))
    (tmp_path / "powers.py").write_text("POWER = 1")
    assert source_digest(kind) != first


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ("absent:Thing", "models.m.estimator: absent:Thing cannot be imported: No module"),
        ("sklearn.svm:SVM", "has no attribute 'SVM'"),
        ("Svc", "choose from .*SVC"),
        (len, "give a scikit-learn estimator"),
        (LinearRegression(), "no classifier"),
        (StandardScaler, "no classifier"),
        (NeedsGroups, "missing 1 required .* 'prior'"),
        (make_pipeline(StandardScaler(), SVC(C=-1)), "'C' parameter"),
        (make_pipeline(FunctionTransformer(lambda X: X), SVC()), "Define it with def"),
    ],
)
def test_a_mistake_is_named_before_any_training(estimator, message):
    with pytest.raises(InputError, match=message):
        Recipe.all_of(resolve(config_of(m={"estimator": estimator})))
