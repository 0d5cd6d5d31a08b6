"""Every packaged config, shrunk, with each kind of model once. A new config needs no listing."""

import functools

from ml_collections import ConfigDict

from mammojax.config import load_config, packaged_configs
from mammojax.estimators import MODULES
from mammojax.models.inputs import several
from mammojax.models.recipe import Recipe
from mammojax.networks.backbones import BACKBONES

SMALL = {"epochs": 1, "image_size": 32, "n_estimators": 3, "filters": (4,), "dense": 8}
SMALL |= {"pretraining_epochs": 1, "hidden": (16,), "code": 8, "tile_size": 28}
# Keys that add a step to a model, whatever their value.
STEPS = ("scale", "search", "image_components", "image_contrast")


def quick(name, protocol="grouped", only=None):
    config = load_config(name)
    config.protocol, config.folds = protocol, 2
    for model in list(config.models):
        if only is None or model in only:
            shrink(config.models[model])
        else:
            del config.models[model]
    return config


def shrink(entry):
    with entry.ignore_type():
        entry.update({key: value for key, value in SMALL.items() if entry.get(key)})
        if BACKBONES.keys() & several(entry.get("image_features")):
            entry.update(image_features="resnet18", image_weights=None)
    for key, part in entry.items():
        if isinstance(part, ConfigDict) and key != "search":
            shrink(part)


def kind_of(entry):
    """What tells models apart beyond their numbers and switches: classes, steps and named modes."""
    kind = {(key, True) for key in STEPS if entry.get(key)}
    for key, value in entry.items():
        if isinstance(value, dict) and key not in STEPS:
            kind.add((key, kind_of(value)))
        elif isinstance(value, str) and key != "schedule":
            kind.add((key, value))
    return frozenset(kind)


@functools.cache
def cases():
    """(config, "table" or "images", its models of a kind that no earlier config has)."""
    found, seen = [], set()
    # The leakage experiment leaks on purpose, and has its own tests.
    for name in sorted(set(packaged_configs()) - {"leakage"}, key=lambda name: ("/" in name, name)):
        entries = quick(name).models.to_dict()
        recipes = {model: Recipe.of(model, entry) for model, entry in entries.items()}
        for data, takes in (("table", "takes_tables"), ("images", "image_size")):
            able = list(recipes) * all(getattr(recipe, takes) for recipe in recipes.values())
            kinds = {}
            for model in able:
                entry = entries[model]
                if data == "table":
                    entry = {key: own for key, own in entry.items() if "image" not in key}
                elif recipes[model].takes_tables and entry["estimator"] not in MODULES:
                    # A table covers another library's classifier, so here only its input counts.
                    entry = {key: own for key, own in entry.items() if "image" in key}
                kinds.setdefault((data, kind_of(entry)), model)
            new = [model for kind, model in kinds.items() if kind not in seen]
            seen.update(kinds)
            # Each config runs, even if it has nothing new.
            if models := new or able[:1] * all(case[0] != name for case in found):
                found.append((name, data, tuple(models)))
    return found
