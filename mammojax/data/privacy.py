"""Running numbers in place of names, for outputs that are to be shared."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from mammojax.data.dataset import Dataset

HIDDEN_NAME = "data"
_WORD = re.compile(r"[^\W_]+")
# Shorter numbers in a note are counts.
_LONGEST_COUNT = 4


def without_names(dataset: Dataset) -> Dataset:
    """The same samples, numbered from 1 in their order, and with no name or path in any text."""
    names, sets, sites = _names(dataset), _pooled_sets(dataset), dataset.sites

    def renamed(text: str) -> str:
        name, colon, rest = text.partition(": ")
        return sets.get(name, name) + colon + rest

    return replace(
        dataset,
        name=HIDDEN_NAME,
        ids=np.array([str(row + 1) for row in range(len(dataset))], object),
        sites=np.array([*map(renamed, sites)], object) if sets and sites is not None else sites,
        grouped_by=_scrubbed(dataset.grouped_by, names),
        roles={_scrubbed(renamed(name), names): role for name, role in dataset.roles.items()},
        notes=tuple(_scrubbed(renamed(note), names | {*sets}) for note in dataset.notes),
    )


def _pooled_sets(dataset: Dataset) -> dict[str, str]:
    """A numbered name for each pooled set, whose own starts its ids and its sites' names."""
    pairs = () if dataset.sites is None else zip(dataset.ids, dataset.sites, strict=True)
    starts = ((own, str(site).partition(": ")[0]) for own, site in pairs)
    names = dict.fromkeys(name for own, name in starts if own.startswith(f"{name}/"))
    return {name: f"set {number}" for number, name in enumerate(names, 1)}


def _names(dataset: Dataset) -> set[str]:
    """The data's path, and those words of the ids that tell some samples from most others."""
    counts = Counter(word for own in dataset.ids for word in set(_WORD.findall(str(own))))
    words = {word for word, count in counts.items() if 2 * count < len(dataset)}
    words -= {word for name in dataset.classes for word in _WORD.findall(name)}
    names = {word for word in words if len(word) > (_LONGEST_COUNT if word.isdigit() else 1)}
    return names | {dataset.name, PurePath(dataset.name).name} - {"", ".", HIDDEN_NAME}


def _scrubbed(text: str, names: set[str]) -> str:
    for name in sorted((name for name in names if name in text), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "\u2026", text)
    # Files that are no samples, such as those set aside, have names too.
    return re.sub(
        r"\S*\w[/\\]\S*\w|\S*\.(?i:dcm|png|jpe?g|tiff?|bmp|pgm|csv|xlsx?)\b", "\u2026", text
    )
