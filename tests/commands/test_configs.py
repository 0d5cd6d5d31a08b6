"""Mistakes in a config, and what the report says of the models that a config gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from mammojax import run
from mammojax.config import base_config, load_config, override, resolve
from mammojax.errors import InputError
from mammojax.models.recipe import Recipe
from mammojax.report.methods import methods

SVM, CNN = {"estimator": "SVC"}, {"estimator": "CNNClassifier", "image_size": 16}
XGB, LGBM = {"estimator": "XGBClassifier"}, {"estimator": "LGBMClassifier", "verbose": -1}


def config_of(entry):
    config = base_config()
    config.folds, config.models.m = 2, entry
    return config


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("SVC", "must be an entry"),
        ({"C": 1.0}, "estimator is None"),
        ({"estimator": "StackedAutoencoder"}, "no classifier"),
        (SVM | {"scaled": True}, "SVC takes no scaled. Did you mean scale"),
        (XGB | {"n_estimator": 5}, "takes no n_estimator. Did you mean n_estimators"),
        (XGB | {"top_k": 2}, "takes no top_k"),
        (LGBM | {"num_leafs": 5}, "takes no num_leafs. Did you mean num_leaves"),
        ({"estimator": "AveragingClassifier", "members": {"a": XGB | {"depth": 2}}}, "members.a"),
        (SVM | {"search": (1, 2)}, "search is"),
        (SVM | {"search": {"C": ()}}, "must list values"),
        (SVM | {"search": {"C": (1, -1)}}, "'C' parameter"),
        (LGBM | {"search": {"leaves": (2, 3)}}, "takes no leaves"),
        (SVM | {"scale": "no"}, "True or False"),
        (SVM | {"encoder": SVM}, "no transformer"),
        (SVM | {"image_features": "hog"}, "does not apply"),
        (SVM | {"image_size": 32, "image_weights": "w"}, "names no backbone"),
        (SVM | {"image_size": 32, "image_features": "hog", "regions": {}}, "does not apply"),
        (CNN | {"image_features": "resnet18"}, "takes the images themselves"),
        (CNN | {"scale": True}, "takes the images themselves"),
        (CNN | {"on_tables": SVM | {"gama": 1}}, "on_tables: SVC takes no gama"),
        (CNN | {"on_tables": CNN}, "a model of tables"),
    ],
)
def test_a_mistake_in_an_entry_is_named(entry, message):
    with pytest.raises(InputError, match=message):
        Recipe.all_of(resolve(config_of(entry)))


def test_no_value_of_any_key_gives_another_kind_of_error():
    values = [
        None,
        -1,
        0,
        2.5,
        np.nan,
        True,
        "",
        "x",
        (),
        (1,),
        ((1,),),
        [{}],
        {},
        {1: 2},
        SVM,
        len,
    ]
    keys = [*vars(Recipe.of("m", SVM)), "members", "C", 3]
    for value in values:
        configs = []
        for entry in (SVM | {"image_size": 32}, CNN, XGB, {"estimator": "AveragingClassifier"}):
            configs += [config_of(entry | {key: value}) for key in keys]
        for key in base_config():
            configs.append(config := config_of(SVM))
            with config.ignore_type():
                config[key] = value
        for config in configs:
            try:
                recipes = Recipe.all_of(resolve(config)).values()
            except InputError:
                continue
            for recipe in recipes:
                assert isinstance(recipe.takes_lesions, bool)
                assert recipe.weights == []


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    "entry",
    [
        XGB | {"n_estimators": 2, "eta": 0.1, "booster": "dart", "rate_drop": 0.1},
        LGBM | {"n_estimators": np.int64(2), "min_data_in_leaf": 3, "max_bin": 15},
        {"estimator": "LogisticRegression", "C": np.inf, "scale": True, "max_iter": 10_000},
        SVM | {"class_weight": {0: 1, 1: 3}, "scale": True, "search": {"C": np.logspace(0, 1, 2)}},
    ],
)
def test_a_librarys_own_settings_are_taken(entry, tmp_path):
    for _ in range(2):
        assert run(config_of(entry), "wdbc", tmp_path).metrics["models"]["m"]["auc"]["value"] > 0.9


def test_a_numbered_key_can_be_overridden():
    config = config_of(SVM | {"class_weight": {0: 1, 1: 3}})
    override(config, "models.m.class_weight.1", "5")
    assert resolve(config)["models"]["m"]["class_weight"] == {0: 1, 1: 5}


def models_paragraph(results):
    record = json.loads(Path(results.workdir, "config.json").read_text())
    return methods(results.metrics, record, on_images=False)["Models"]


@pytest.mark.usefixtures("no_report")
def test_the_methods_describe_what_stood_in_on_a_table(tmp_path):
    config = load_config("best")
    config.update({"folds": 2, "sensitivity": None})
    text = models_paragraph(run(config, "wdbc", tmp_path))
    assert text.startswith("best: AveragingClassifier (members = ")
    assert all(fact in text for fact in ("Logistic", "KAN", "RBFNN", "30 columns", "standardised"))
    assert not any(word in text for word in ("Patch", "tile_size", "pixels"))


@pytest.mark.usefixtures("no_report")
def test_the_methods_give_what_the_fit_settled(scans, tmp_path):
    entry = SVM | {"image_size": 16, "image_components": 100, "search": {"C": (7.0, 7.0)}}
    text = models_paragraph(run(config_of(entry), scans, tmp_path))
    assert "SVC (C = 7.0) with Platt scaling, on the pixels of images" in text
    assert "reduced to 47 principal components" in text
    assert "C was chosen from (7.0, 7.0)" in text
