"""What the images' paths say: class, official split, augmented copies, and clues to identity."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mammojax.data.classes import KNOWN_NAMES, class_names, span, wanted_positives
from mammojax.data.dataset import DataOptions, running_numbers
from mammojax.data.identity.clues import Clue, Prior, looks_measured
from mammojax.data.identity.parts import path_clues
from mammojax.data.readers.names import original_of, patient_in
from mammojax.data.spelling import runs, value_key, without_suffix
from mammojax.data.tables.headings import subset_of
from mammojax.data.tables.labels import MAX_CLASSES
from mammojax.errors import InputError, listing

_AUGMENTED = {"augmented", "augmented-dataset"}
# Folders that are neither a class nor a patient.
_NEUTRAL = {"image", "images", "original", "originals", "original-dataset", *_AUGMENTED}
_PATTERN_FIELDS = ("label", "patient", "exam", "site", "side", "view")
_SHOWN = re.compile(r"folder \d|(folder \d|file name), part \d+")
FEW_CLASSES = 10


@dataclass
class Paths:
    """Each array has one entry for each image.

    Attributes:
        labels: None unless every image's path gives its class; `no_labels` then says why.
        families: shared by an image and its augmented copies.
        fields: the parts that `data.pattern` names.
    """

    labels: np.ndarray | None
    no_labels: str
    subsets: np.ndarray
    families: list[tuple]
    is_copy: list[bool]
    clues: list[Clue]
    roles: dict[str, str]
    fields: dict[str, np.ndarray]


def read_paths(root: Path, ids: Sequence[str], options: DataOptions) -> Paths:
    parents, _, names = zip(*(without_suffix(own).rpartition("/") for own in ids), strict=True)
    folder_of, folders = pd.factorize(np.array(parents, object))
    levels: list[list[str]] = [folder.split("/") if folder else [] for folder in folders]
    keys = [[value_key(name) for name in own] for own in levels]
    subsets = np.array([next(filter(None, map(subset_of, own)), "") for own in levels], object)
    is_plain = [[not subset_of(key) and key not in _NEUTRAL for key in own] for own in keys]
    roles = {
        f"folder {depth + 1}": "official split"
        for own in keys
        for depth, key in enumerate(own)
        if subset_of(key)
    }

    fields = _pattern_fields(root, ids, options.pattern) if options.pattern else {}
    labels, no_labels = fields.get("label"), ""
    depths = [[depth for depth, plain in enumerate(own) if plain] for own in is_plain]
    level = _class_level(
        [[k[d] for d in own] for k, own in zip(keys, depths, strict=True)], options
    )
    places = [own[level] if level < len(own) else None for own in depths]
    in_folders = [None if p is None else own[p] for own, p in zip(levels, places, strict=True)]
    is_known = all(name and span(name) for name in in_folders)
    if labels is None and not is_known and (labels := _classes_in_names(names)) is not None:
        roles["file name, class word"] = "label"
    elif labels is None and None in in_folders:
        loose = [own for own, at in zip(ids, folder_of, strict=True) if places[at] is None]
        no_labels = f"{len(loose)} image(s) lie in no class folder: {listing(loose, 3)}."
    elif labels is None and len(set(in_folders)) > MAX_CLASSES:
        no_labels = f"{len(set(in_folders))} folders are too many to be classes."
    elif labels is None:
        labels = np.array(in_folders, object)[folder_of]

    stems, is_copy = zip(*map(original_of, names), strict=True)
    is_augmented = [bool(_AUGMENTED & set(own)) for own in keys]
    plain = [
        "/".join(name * kept for name, kept in zip(own, mask, strict=True))
        for own, mask in zip(levels, is_plain, strict=True)
    ]
    homes = [
        (subset, *(own[depth] for depth in kept))
        for subset, own, kept in zip(subsets, keys, depths, strict=True)
    ]
    paths = [
        f"{plain[at]}/{stem}" if plain[at] else stem
        for at, stem in zip(folder_of, stems, strict=True)
    ]
    clues = path_clues(paths)
    for field, values in fields.items():
        same = running_numbers(Clue.of(field, values, Prior.NAMED, "").grouping)
        clues = [c for c in clues if not np.array_equal(running_numbers(c.grouping), same)]
        roles[f"{{{field}}}"] = {"exam": "study"}.get(field, field)
    clues += [
        Clue.of(f"{{{field}}}", fields[field], Prior.NAMED, unit)
        for field, unit in (("patient", "patient"), ("exam", "study"))
        if field in fields
    ]
    clues.append(Clue.of_keys("path, known naming", map(patient_in, ids), "patient"))
    return Paths(
        None if labels is None else class_names(labels),
        no_labels,
        subsets[folder_of],
        [(homes[at], stem) for at, stem in zip(folder_of, stems, strict=True)],
        [own or is_augmented[at] for at, own in zip(folder_of, is_copy, strict=True)],
        clues,
        roles,
        fields,
    )


def is_shown(clue: Clue) -> bool:
    """Whether this is one of the plain parts, whose roles are told even where they have none."""
    return bool(_SHOWN.fullmatch(clue.name) or clue.name == "file name") and len(clue.values) > 1


def _class_level(folders: list[list[str]], options: DataOptions) -> int:
    """The depth of the class folders: where known class names are, or else the first with a few."""
    depth = max(map(len, folders))
    levels = [{own[i] for own in folders if i < len(own)} for i in range(depth)]
    wanted = set(map(value_key, wanted_positives(options)))

    def rank(level: int) -> tuple:
        names = levels[level]
        known = sum(name in KNOWN_NAMES or bool(len(name) > 1 and span(name)) for name in names)
        numbers = np.array([float(name) for name in names if name.isdecimal()])
        is_few = 1 < len(names) <= FEW_CLASSES and not looks_measured(numbers)
        is_wanted = bool(names & wanted) and len(names) <= MAX_CLASSES
        # An archive may wrap the classes in a folder named `cancer`: two known names beat one.
        return min(known, 2), is_wanted, names == {"0", "1"}, is_few, len(names) > 1

    return max(range(depth), key=rank, default=0)


def _classes_in_names(stems: Sequence[str]) -> np.ndarray | None:
    """The class, if every name has one known class word, as `benign (7)` does."""
    labels = []
    for stem in stems:
        words = runs(stem)
        found = {word for word in words if len(word) > 1 and span(word)}
        if len(found) != 1 or {"non", "no", "not", "free"} & set(words):
            return None
        labels.append(found.pop())
    return np.array(labels, object) if len(set(labels)) > 1 else None


def _pattern_fields(root: Path, ids: Sequence[str], pattern: str) -> dict[str, np.ndarray]:
    """`{NAME}` takes a part of a folder's or file's name, `*` skips one, and `**` any folders."""
    pieces = re.split(r"(\{[^{}]*\}\*?|\*\*/?|\*)", without_suffix(pattern.replace("\\", "/")))
    names = [piece.strip("{}*") for piece in pieces[1::2] if piece[0] == "{"]
    if not names or len(set(names)) < len(names) or not set(names) <= set(_PATTERN_FIELDS):
        raise InputError(
            f"{root}: data.pattern is {pattern!r}. It must name some of "
            f"{listing(f'{{{name}}}' for name in _PATTERN_FIELDS)}, each once."
        )

    def translated(piece: str) -> str:
        if piece[0] == "*":
            return "[^/]*" if piece == "*" else ".*?"
        taken = r"[^\W_]+" if piece[-1] == "*" else "[^/]+?"
        return f"(?P<{piece.strip('{}*')}>{taken})" + "[^/]*" * (piece[-1] == "*")

    source = "".join(translated(p) if n % 2 else re.escape(p) for n, p in enumerate(pieces))
    form = re.compile(f"(?:.*/)??{source}", re.IGNORECASE)
    matches = [form.fullmatch(without_suffix(own)) for own in ids]
    if odd := [own for own, match in zip(ids, matches, strict=True) if not match]:
        raise InputError(
            f"{root}: {len(odd)} path(s) do not fit data.pattern {pattern!r}: {listing(odd, 3)}."
        )
    return {name: np.array([match[name] for match in matches if match], object) for name in names}
