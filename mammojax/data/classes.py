"""Class names: one spelling for each, merging by task, and the positive class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.spelling import WHOLE_NUMBER, value_key
from mammojax.errors import InputError, listing

_INITIALS = {"m": "malignant", "b": "benign", "n": "normal"}
_MALIGNANT = ("malignant", "cancer", "cancerous", "carcinoma")
_NORMAL = ("normal", "healthy", "negative", "control")
# The first of these that a data set has is its positive class.
POSITIVE_NAMES = (*_MALIGNANT, "abnormal", "positive", "tumor", "tumour")
KNOWN_NAMES = {*POSITIVE_NAMES, *_NORMAL, "benign", "non-cancer"}


def class_names(labels: Iterable[str]) -> np.ndarray:
    """Labels with one name per class: the known one, or else the most frequent spelling."""
    labels = list(labels)
    names: dict[str, str] = {}
    keys = {label: value_key(label) for label, _ in Counter(labels).most_common()}
    for label, key in keys.items():
        names.setdefault(key, key if key in KNOWN_NAMES or WHOLE_NUMBER.fullmatch(label) else label)
    spelled_out = {_INITIALS.get(key, key) for key in names}
    if {"malignant", "benign"} <= spelled_out <= set(_INITIALS.values()):
        names = {key: _INITIALS.get(key, key) for key in names}
    return np.array([names[keys[label]] for label in labels], dtype=object)


def with_task(dataset: Dataset, options: DataOptions) -> Dataset:
    """Merge classes as `data.task` asks, and settle the positive class if anything names it."""
    classes, labels = dataset.classes, dataset.labels
    positive = dataset.positive or _first_of(POSITIVE_NAMES, classes)
    if options.task == "abnormal":
        normal = _first_of(_NORMAL, classes)
        if normal is None:
            raise InputError(
                f"{dataset.name}: data.task=abnormal needs a class named normal; the classes are "
                f"{listing(classes)}."
            )
        labels, positive = np.where(labels == normal, "normal", "abnormal"), "abnormal"
    elif options.task == "malignant":
        malignant = [name for name in classes if value_key(name).split("-")[0] in _MALIGNANT]
        if not malignant:
            raise InputError(
                f"{dataset.name}: data.task=malignant needs a class named malignant; the classes "
                f"are {listing(classes)}."
            )
        only_benign = all(name.startswith("benign") for name in set(classes) - set(malignant))
        rest = "benign" if only_benign else "non-malignant"
        labels, positive = np.where(np.isin(labels, malignant), "malignant", rest), "malignant"

    dataset = replace(dataset, labels=labels.astype(object), positive=positive)
    if options.positive is None:
        return dataset
    wanted = value_key(options.positive)
    positive = _first_of((wanted, _INITIALS.get(wanted, wanted)), dataset.classes)
    if positive is None:
        raise InputError(
            f"{dataset.name}: data.positive is {options.positive!r}, but the classes are "
            f"{listing(dataset.classes)}."
        )
    return replace(dataset, positive=positive)


def require_positive(dataset: Dataset) -> None:
    """Training needs two classes or more, and to know which is the positive one."""
    if len(dataset.classes) < 2:
        raise InputError(
            f"{dataset.name}: every sample is {dataset.classes[0]!r}; training needs two classes."
        )
    if dataset.positive is None:
        raise InputError(
            f"{dataset.name}: cannot tell which of the classes {listing(dataset.classes)} is the "
            "positive one (the disease). Name it with --config.data.positive=NAME."
        )


def _first_of(keys: Iterable[str], classes: list[str]) -> str | None:
    by_key = {value_key(name): name for name in classes}
    return next((by_key[key] for key in keys if key in by_key), None)
