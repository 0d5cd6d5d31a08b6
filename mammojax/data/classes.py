"""Class names: one spelling for each, merging by task, and the positive class."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.problems import Problems, refusal
from mammojax.data.spelling import WHOLE_NUMBER, runs, value_key
from mammojax.errors import InputError, listing

_INITIALS = {"m": "malignant", "b": "benign", "n": "normal"}
_MALIGNANT = ("malignant", "cancer", "cancerous", "carcinoma")
_NORMAL = ("normal", "healthy", "negative", "control")
# The first of these that a data set has is its positive class.
POSITIVE_NAMES = (*_MALIGNANT, "abnormal", "positive", "tumor", "tumour")
KNOWN_NAMES = {*POSITIVE_NAMES, *_NORMAL, "benign", "non-cancer"}
# The finest classes that each known name spans.
_SPANS = {
    **dict.fromkeys([*_MALIGNANT, "m"], frozenset(["malignant"])),
    **dict.fromkeys([*_NORMAL, "n"], frozenset(["normal"])),
    **dict.fromkeys(["benign", "b"], frozenset(["benign"])),
    **dict.fromkeys(["non-cancer", "non-malignant"], frozenset(["benign", "normal"])),
    "abnormal": frozenset(["benign", "malignant"]),
}
# What may follow `benign` or `malignant` without changing the class. `cancer-free` does change it.
_KINDS = re.compile(r"(benign|malignant)-(mass|calc|lesion|tumou?r|with|case|image)[\w-]*")
SEVERITY = ("normal", "benign", "malignant")
UNLABELLED = "unlabelled"


def span(name: str) -> frozenset[str] | None:
    """Which of normal, benign and malignant a class covers; None if its name does not say."""
    key = value_key(name)
    return _SPANS.get(kind[1] if (kind := _KINDS.fullmatch(key)) else key)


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
    """Merge classes as `data.task` and `data.positive` ask, and settle the positive class."""
    classes, task = dataset.classes, options.task
    if classes == [UNLABELLED]:
        return dataset
    wanted = wanted_positives(options, classes)
    listed = listed_classes(wanted, classes)
    spans = {name: span(name) for name in classes}
    if dataset.positive and spans[dataset.positive] is None and len(classes) == 2:
        # The column's heading says what is asked, as `cancer` does over 0 and 1.
        listed = listed or [dataset.positive] * (task == dataset.disease)

    positive: str | None
    if len(wanted) > 1 or (listed and task != "classes" and None in spans.values()):
        sick, notes = listed, _checked_list(dataset.name, wanted, listed, classes)
        wanted, positive = [], "positive" if task == "classes" else task
    elif task != "classes":
        sick, notes, positive = _placed(dataset.name, spans, task), (), task
    else:
        sick, notes, positive = [], (), dataset.positive or _first_of(POSITIVE_NAMES, classes)
    labels = dataset.labels
    if sick:
        dataset = replace(dataset, strata=labels)
        only_benign = all(spans[name] == {"benign"} for name in classes if name not in sick)
        healthy = "benign" if only_benign else "non-malignant"
        rest = {"classes": "negative", "abnormal": "normal", "malignant": healthy}[task]
        labels = np.where(np.isin(labels, sick), str(positive), rest).astype(object)
    dataset = replace(dataset, labels=labels, positive=positive, notes=dataset.notes + notes)
    if not wanted:
        return dataset
    if not (listed := listed_classes(wanted, dataset.classes)):
        raise _unknown_positive(dataset.name, wanted, dataset.classes)
    return replace(dataset, positive=listed[0])


def wanted_positives(options: DataOptions, classes: Iterable[str] = ()) -> list[str]:
    """The values that `data.positive` lists. A comma may also be part of one of `classes`."""
    given = options.positive
    if given is None or isinstance(given, list | tuple):
        return [str(value) for value in given or ()]
    if _first_of([value_key(str(given))], list(classes)):
        return [str(given)]
    return [value.strip(" '\"") for value in str(given).strip("()[]").split(",") if value.strip()]


def listed_classes(wanted: list[str], classes: list[str]) -> list[str]:
    """The classes that `wanted` names. `4a` names `BI-RADS 4A` if all classes start alike."""
    keys = {own for value in wanted for own in (value_key(value), _INITIALS.get(value_key(value)))}
    endings = {tuple(runs(value)) for value in wanted if value[:1] != "-"}
    short = _endings(classes)
    return [name for name in classes if value_key(name) in keys or short.get(name) in endings]


def _endings(classes: list[str]) -> dict[str, tuple[str, ...]]:
    """Each class's words and numbers, after the words that all begin with."""
    parts = [runs(name) for name in classes]
    start = 0
    while all(own[start:-1] and own[start].isalpha() for own in parts):
        if len({own[start] for own in parts}) > 1:
            break
        start += 1
    named = zip(classes, parts, strict=True)
    return {name: tuple(own[start:]) for name, own in named if name[:1] != "-"}


def _checked_list(
    name: str, wanted: list[str], listed: list[str], classes: list[str]
) -> tuple[str, ...]:
    """A note on which values are positive. One may be absent, like BI-RADS 6, but not misspelt."""
    rest, endings = [own for own in classes if own not in listed], _endings(classes)
    absent = [value for value in wanted if not listed_classes([value], classes)]
    starts = {endings.get(own, ())[:1] for own in rest}
    is_graded = all(value[:1].isdigit() for value in absent)
    if not (listed and is_graded) or any(tuple(runs(value)[:1]) in starts for value in absent):
        raise _unknown_positive(name, absent, classes)
    return (f"Positive: {listing(listed, 20)}. The rest: {listing(rest, 20)}.",)


def _unknown_positive(name: str, wanted: list[str], classes: list[str]) -> InputError:
    return InputError(
        f"{name}: data.positive is {listing(map(repr, wanted))}, but the classes are "
        f"{listing(classes, 20)}."
    )


def _placed(name: str, spans: dict[str, frozenset[str] | None], task: str) -> list[str]:
    """The classes that `task` counts as positive. Each must be wholly positive or negative."""
    disease = _SPANS[task]
    doubtful = [c for c, own in spans.items() if not own or (own & disease and own - disease)]
    sick = [c for c, own in spans.items() if own and own <= disease]
    if doubtful:
        raise refusal(
            name,
            f"data.task={task} cannot tell whether {listing(map(repr, doubtful))} is {task}. List "
            f"all of {listing(spans, 20)} that are.",
            positive=[*sick, "CLASS"],
        )
    if not sick or (task == "abnormal" and len(sick) == len(spans)):
        raise InputError(
            f"{name}: data.task={task} needs a class named {'normal' if sick else task}; the "
            f"classes are {listing(spans)}."
        )
    return sick


def require_positive(dataset: Dataset) -> None:
    """Training needs two classes or more, and to know which is the positive one."""
    if len(dataset.classes) < 2:
        raise InputError(
            f"{dataset.name}: every sample is {dataset.classes[0]!r}; training needs two classes."
        )
    problems = Problems(dataset.name)
    if dataset.positive is None:
        check_positive(dataset.classes, DataOptions(), problems)
    problems.raise_any()


def check_positive(classes: list[str], options: DataOptions, problems: Problems) -> None:
    if options.positive is None and not _first_of(POSITIVE_NAMES, classes):
        problems.add(
            f"cannot tell which of the classes {listing(classes, 20)} is the positive one (the "
            "disease). Name it, or several with commas.",
            positive="CLASS",
        )


def _first_of(keys: Iterable[str], classes: list[str]) -> str | None:
    by_key = {value_key(name): name for name in classes}
    return next((by_key[key] for key in keys if key in by_key), None)
