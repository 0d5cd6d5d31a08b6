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
    names = _names(dataset)
    return replace(
        dataset,
        name=HIDDEN_NAME,
        ids=np.array([str(row + 1) for row in range(len(dataset))], object),
        sites=_numbered_sites(dataset),
        grouped_by=_scrubbed(dataset.grouped_by, names),
        roles={_scrubbed(name, names): role for name, role in dataset.roles.items()},
        notes=tuple(_scrubbed(note, names) for note in dataset.notes),
    )


def _numbered_sites(dataset: Dataset) -> np.ndarray | None:
    """A pooled set's name, which starts its ids and its sites' names, becomes its number."""
    if dataset.sites is None:
        return None
    numbers: dict[str, int] = {}
    sites = dataset.sites.copy()
    for row, (own, site) in enumerate(zip(dataset.ids, dataset.sites, strict=True)):
        name, colon, rest = str(site).partition(": ")
        if own.startswith(f"{name}/"):
            sites[row] = f"set {numbers.setdefault(name, len(numbers) + 1)}{colon}{rest}"
    return sites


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
