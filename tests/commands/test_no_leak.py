"""Every packaged config is run under spies. A new config is covered without being listed."""

import functools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit
from sklearn.model_selection._split import _CVIterableWrapper
from sklearn.preprocessing import LabelEncoder
from small import cases, quick
from studies import linear_config, site, write_study

from mammojax import evaluate, run
from mammojax.data import load_dataset
from mammojax.estimators.bases import network
from mammojax.evaluation.shortcuts import shortcut_cues
from mammojax.models.inputs import ImageInput, TableInput
from mammojax.networks.backbones import weights
from mammojax.runs import experiment, fitting, training
from mammojax.runs.workdir import Workdir
from mammojax.selection import folds, splits

pytestmark = pytest.mark.usefixtures("no_report")


@dataclass
class Stage:
    """Until a fold or a model was saved: each fit's rows, and the inner splits."""

    fits: list = field(default_factory=list)
    inner_splits: list = field(default_factory=list)


def family(cls):
    return {cls}.union(*map(family, cls.__subclasses__()))


def sample_keys(inputs):
    return [row.tobytes() for row in np.asarray(inputs)]


def spy_on_fits(monkeypatch, dataset):
    """Record each fit of a whole model. Outside of one, only the shortcut forest may be fitted.

    Gives the stages, and the inputs of those forests.
    """
    stages, active, forests = [Stage()], [], []
    row_of = {}

    def wrap(owner, name, spy):
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(lambda *args, **kw: spy(original, *args, **kw))
        monkeypatch.setattr(owner, name, wrapper)

    def whole_fit(original, estimator, X, y, groups, *lesions):
        rows = [row_of[key] for key in sample_keys(X)]
        assert groups.tolist() == dataset.groups[rows].tolist()
        stages[-1].fits.append(rows)
        active.append(rows)
        fitted = original(estimator, X, y, groups, *lesions)
        active.pop()
        return fitted

    def all_inputs(original, *args):
        X = original(*args)
        row_of.update({key: row for row, key in enumerate(sample_keys(X))})
        return X

    def any_fit(original, estimator, *args, **kw):
        if not active:
            assert type(estimator) is RandomForestClassifier, (
                f"{estimator} was fitted outside a fold"
            )
            forests.append(args[0])
        return original(estimator, *args, **kw)

    def saved(original, *args, **kw):
        stages.append(Stage())
        return original(*args, **kw)

    def our_splits(original, labels, groups, *args):
        for sides in original(labels, groups, *args):
            stages[-1].inner_splits.append((groups, *sides))
            yield sides

    def our_folds(original, labels, groups, *args):
        fold_of = original(labels, groups, *args)
        stages[-1].inner_splits += [(groups, fold_of != k, fold_of == k) for k in set(fold_of)]
        return fold_of

    def their_split(original, splitter, X, y=None, groups=None):
        for sides in original(splitter, X, y, groups):
            stages[-1].inner_splits.append((groups, *sides))
            yield sides

    wrap(fitting, "fit_by_group", whole_fit)
    wrap(TableInput, "of", all_inputs)
    wrap(ImageInput, "of", all_inputs)
    wrap(splits, "inner_splits", our_splits)
    wrap(folds, "inner_folds", our_folds)
    wrap(Workdir, "save_fold", saved)
    wrap(training, "save_model", saved)
    # A LabelEncoder sees only the names of the classes.
    for cls in family(BaseEstimator) - {LabelEncoder}:
        for name in {"fit", "fit_transform", "partial_fit"} & vars(cls).keys():
            wrap(cls, name, any_fit)
    # The wrapper only replays a list of splits, which was seen when a splitter made it.
    for cls in (family(BaseCrossValidator) | family(BaseShuffleSplit)) - {_CVIterableWrapper}:
        if "split" in vars(cls):
            wrap(cls, "split", their_split)
    # So that these small folds are split again, as large ones are.
    monkeypatch.setattr(network, "_FEWEST_HELD_OUT", 1)
    monkeypatch.setattr(training, "in_parallel", map)  # The stages are told by their order.
    return stages, forests


@pytest.mark.parametrize("protocol", ["grouped", "paper"])
@pytest.mark.parametrize(
    ("name", "kind", "models"), cases(), ids=[f"{c[0]}-{c[1]}" for c in cases()]
)
def test_no_fit_sees_a_test_sample_or_splits_a_group(
    name, kind, models, protocol, patients, scans, save, seeded_weights, tmp_path, monkeypatch
):
    monkeypatch.setattr(weights, "_download", seeded_weights)
    config = quick(name, protocol, models)
    if name == "classical" and kind == "table":
        config.models.svm.search = {"C": (0.1, 1.0)}  # Calibration inside a search.
    data = scans if kind == "images" else save(patients)
    dataset = load_dataset(data)
    stages, forests = spy_on_fits(monkeypatch, dataset)
    predictions = run(config, data, tmp_path / "run").predictions

    remaining = iter(stages)
    for _, of_model in predictions.groupby("model", sort=False):
        for _, fold in of_model.groupby(["repeat", "fold"]):
            # The fold's own fit, and any that set its screening threshold.
            whole, *inner = next(remaining).fits
            assert not set(dataset.ids[whole]) & set(fold["id"])
            assert protocol == "paper" or not set(dataset.groups[whole]) & set(fold["group"])
            assert all(set(rows) < set(whole) for rows in inner)
        kept = next(remaining).fits
        assert [len(rows) for rows in kept] == [len(dataset)] * (protocol == "grouped")
    assert next(remaining) == Stage()

    # The shortcut baseline of an image set is fitted once on each training set, and on no more.
    cues = np.hstack([np.zeros((len(dataset), 1)), *shortcut_cues(dataset).values()])
    trained = [stage.fits[0] for stage in stages[: predictions["fold"].nunique()]]
    expected = [cues[rows].tobytes() for rows in trained if kind == "images"]
    assert sorted(X.tobytes() for X in forests) == sorted(expected)

    for stage in stages:
        for groups, fitted, held_out in stage.inner_splits:
            true_sizes = set(np.unique(dataset.groups[stage.fits[0]], return_counts=True)[1])
            assert not set(groups[fitted]) & set(groups[held_out])
            sizes = set(np.unique(groups, return_counts=True)[1])
            assert max(sizes) > 1
            assert sizes <= true_sizes
    assert any(stage.inner_splits for stage in stages)


def test_splits_fitted_side_by_side_give_what_they_give_in_turn(
    patients, save, tmp_path, monkeypatch
):
    config = quick("classical", only=["svm", "adaboost"])
    config.folds = 5
    together = run(config, save(patients), tmp_path / "a").predictions
    monkeypatch.setattr(training, "in_parallel", map)
    assert run(config, save(patients), tmp_path / "b").predictions.equals(together)


def test_a_prediction_does_not_depend_on_the_rest_of_its_test_fold(patients, save, tmp_path):
    patients.loc[::7, "size"] = np.nan
    before = run(quick("kan"), save(patients), tmp_path / "a").predictions
    fold = before[before["fold"] == 0]
    rows = fold["id"].astype(int).to_numpy() - 1
    imputed = patients["size"].isna().to_numpy()[rows]
    patients.loc[rows[~imputed], ["size", "shape"]] *= 1000
    after = run(quick("kan"), save(patients), tmp_path / "b").predictions.loc[fold.index]
    assert imputed.any()
    assert after["p_malignant"][imputed].tolist() == fold["p_malignant"][imputed].tolist()
    assert after["p_malignant"][~imputed].tolist() != fold["p_malignant"][~imputed].tolist()


def test_a_threshold_owes_nothing_to_its_test_fold(patients, save, tmp_path, monkeypatch):
    config = quick("classical", only=["logistic_regression"])
    config.folds = 4
    splits = experiment.protocol_splits(load_dataset(save(patients)), "grouped", 4, 1, None, 0)
    monkeypatch.setattr(experiment, "protocol_splits", lambda *args, **kw: splits)

    def thresholds(workdir):
        (screening,) = run(config, save(patients), tmp_path / workdir).metrics["screening"].values()
        return [fold["threshold"] for fold in screening["folds"]]

    before, test = thresholds("a"), splits[0].test
    patients.loc[test, "diagnosis"] = np.where(
        patients.diagnosis[test] == "benign", "malignant", "benign"
    )
    patients.loc[test, "shape"] += 1
    assert np.equal(thresholds("b"), before).tolist() == [True, False, False, False]


@pytest.mark.parametrize("protocol", ["grouped", "paper"])
def test_a_stack_is_fitted_on_scores_from_models_that_saw_neither_that_group_nor_the_test_set(
    protocol, tmp_path, monkeypatch
):
    """Every member's scores are recorded with the rows that it was fitted on, and then traced."""
    write_study(tmp_path / "data", 30)
    config = linear_config(features=("age",))
    config.protocol = protocol
    dataset = load_dataset(tmp_path / "data")
    fit, score, scored, stacks = fitting.Fitter.fit, fitting.Fitter.score_split, {}, []

    def fit_and_record(fitter, estimator, X, rows):
        fitted = fit(fitter, estimator, X, rows)
        if X.shape[1] == 4:
            stacks[-1][1].append((X, rows))
        else:
            scored.setdefault(X.shape[1], []).append((rows, fitted.predict_proba(X)[:, 1]))
        return fitted

    def score_and_record(fitter, estimator, X, split, *rest):
        stacks.append((split.test, []))
        answer = score(fitter, estimator, X, split, *rest)
        stacks.append((split.test[:0], []))  # The final model has no test set.
        return answer

    monkeypatch.setattr(fitting.Fitter, "fit", fit_and_record)
    monkeypatch.setattr(fitting.Fitter, "score_split", score_and_record)
    monkeypatch.setattr(training, "in_parallel", map)
    run(config, tmp_path / "data", tmp_path / "run")

    stacks = [(test, fits) for test, fits in stacks if fits]
    assert len(stacks) == (4 if protocol == "grouped" else 1)
    units = dataset.groups if protocol == "grouped" else np.arange(len(dataset))
    for test, ((X, rows), *for_threshold) in stacks:
        assert not set(units[rows]) & set(units[test])
        assert all(set(own) < set(rows) for _, own in for_threshold)
        for column, width in ((1, 16 * 16), (3, 1)):
            is_traced = np.zeros(len(dataset), bool)
            for trained, probabilities in scored[width]:
                if not set(units[trained]) & set(units[test]):
                    is_same = np.isclose(expit(X[:, column]), probabilities, rtol=1e-5)
                    is_traced |= is_same & ~np.isin(dataset.groups, dataset.groups[trained])
            assert is_traced[rows].all()


@pytest.mark.parametrize("protocol", ["grouped", "sites"])
def test_no_fit_on_pooled_sets_sees_a_test_patient_or_her_copy_in_another_set(
    protocol, tmp_path, monkeypatch
):
    tables = [site(seed, count=30) for seed in range(3)]
    tables[1] = pd.concat([tables[1], tables[0][:12:2].assign(patient_id=list("uvwxyz"))])
    person = np.hstack([f"{n} " + own["patient_id"] for n, own in enumerate(tables)])
    person[120:126] = person[:12:2]
    config = quick("classical", protocol, ["logistic_regression"])
    score, seen = fitting.Fitter.score_split, []
    monkeypatch.setattr(
        fitting.Fitter, "score_split", lambda *args: seen.append(args[3]) or score(*args)
    )
    run(config, tables, tmp_path)
    assert len(seen) == (3 if protocol == "sites" else 2)
    for split in seen:
        assert not set(person[split.train]) & set(person[split.test])


@pytest.mark.parametrize("part", [0.3, "batch=first"])
def test_recalibration_owes_nothing_to_the_samples_that_are_scored(part, tmp_path):
    run(quick("classical", only=["naive_bayes"]), site(0), tmp_path / "run")
    # The batches cut through a patient.
    table = site(1).assign(batch=np.repeat(["first", "second"], [91, 209]))

    def recalibrated(workdir):
        model = tmp_path / "run/models/naive_bayes"
        results = evaluate(model, table, tmp_path / workdir, recalibrate=part)
        return results.metrics["external"], results.predictions["id"].astype(int).to_numpy() - 1

    before, scored = recalibrated("a")
    used = np.array(before["left_out_ids"]["used_for_recalibration"], int) - 1
    assert sorted([*used, *scored]) == list(range(300))
    assert not set(table["patient_id"][used]) & set(table["patient_id"][scored])
    table.loc[scored, "a"] += 1
    assert recalibrated("b")[0]["recalibration"] == before["recalibration"]
    table.loc[used, "a"] += 1
    assert recalibrated("c")[0]["recalibration"] != before["recalibration"]
