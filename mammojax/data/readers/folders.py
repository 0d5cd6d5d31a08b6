"""A folder for each class, which is also how BUSI and Mammogram Mastery come."""

import re
from collections import defaultdict
from pathlib import Path

from mammojax.data.annotations import Annotation
from mammojax.data.classes import KNOWN_NAMES
from mammojax.data.columns import MAX_CLASSES, side_of
from mammojax.data.listing import Entry, Listing, incomplete
from mammojax.data.readers.names import original_of, patient_in
from mammojax.data.sources import FileSource
from mammojax.data.spelling import value_key
from mammojax.data.tree import Tree, image_key, masked_image
from mammojax.errors import InputError, listing

Places = dict[Path, tuple[str, str | None]]

_BUSI_STEM = re.compile(r"(benign|malignant|normal) \(\d+\)", re.IGNORECASE)
_MASTERY_STEM = re.compile(r"img \(\d+\)(_\w+)?", re.IGNORECASE)
_AUGMENTED = {"augmented", "augmented-dataset"}
# Folders that are neither a class nor a patient.
_NEUTRAL = {"image", "images", "original", "originals", "original-dataset", *_AUGMENTED}
_NO_PATIENT = {"cc", "mlo", "left", "right", "mass", "masses", "calc", "calcifications"}


def read_folders(tree: Tree) -> Listing:
    masks = defaultdict(list)
    for path in tree.masks:
        masks[masked_image(path)].append(FileSource(path))
    is_busi = all(_BUSI_STEM.fullmatch(path.stem) for path in tree.images)
    if is_busi and len({path.parent for path in tree.images}) == 1:
        places: Places = {path: (path.stem.split()[0], None) for path in tree.images}
    else:
        places = class_folders(tree)

    entries = []
    for path in tree.images:
        folders = path.parent.relative_to(tree.root).parts
        label, patient = places[path]
        side = next(filter(None, map(side_of, folders)), "")
        stem, is_copy = original_of(path.stem)
        own_masks = tuple(masks.get(image_key(path), ()))
        entries.append(
            Entry(
                id=tree.id_of(path),
                source=FileSource(path),
                label=label,
                patient=patient_in(path.stem)
                if patient is None
                else patient_in(patient) or value_key(patient),
                # Numbering often starts again in each class and on each side.
                family=(side, value_key(label), patient, stem),
                is_copy=is_copy or bool(_AUGMENTED & set(map(value_key, folders))),
                side=side,
                annotation=Annotation(masks=own_masks) if own_masks else None,
            )
        )

    name, notes = str(tree.root), tree.unread_note()
    classes = {value_key(entry.label) for entry in entries}
    if is_busi:
        name, notes = "BUSI", notes + incomplete("BUSI", len(entries), 780)
    elif classes == {"cancer", "non-cancer"} and all(
        _MASTERY_STEM.fullmatch(p.stem) for p in tree.images
    ):
        name, originals = "Mammogram Mastery", len({entry.family for entry in entries})
        notes += incomplete(name, originals, 745, "original images")
    return Listing(name, entries, notes)


def class_folders(tree: Tree) -> Places:
    """Each image's class, and its patient's folder if it has one."""
    folders = {
        parent: [
            name
            for name in parent.relative_to(tree.root).parts
            if not side_of(name) and value_key(name) not in _NEUTRAL
        ]
        for parent in {path.parent for path in tree.images}
    }
    # Archives wrap the classes in folders of their own.
    while len(first := {tuple(names[:1]) for names in folders.values() if names}) == 1:
        if value_key(first.pop()[0]) in KNOWN_NAMES:
            break
        folders = {parent: names[1:] for parent, names in folders.items()}

    level = _class_level(list(folders.values()))
    if loose := [tree.id_of(path) for path in tree.images if len(folders[path.parent]) <= level]:
        raise InputError(
            f"{tree.root}: {len(loose)} image(s) lie in no class folder: {listing(loose, 3)}. Put "
            "each class in a folder of its own, or pass a table of path and label as --data."
        )
    if len(classes := {names[level] for names in folders.values()}) > MAX_CLASSES:
        raise InputError(
            f"{tree.root}: {len(classes)} folders are too many to be classes. If they are "
            "patients, pass a table of path, label and patient as --data."
        )
    places = {}
    for parent, names in folders.items():
        # The patient is the folder under the class, or else the one above it.
        others = names[level + 1 :] + names[:level][::-1]
        places[parent] = (
            names[level],
            next((n for n in others if value_key(n) not in _NO_PATIENT), None),
        )
    return {path: places[path.parent] for path in tree.images}


def _class_level(folders: list[list[str]]) -> int:
    """The depth of the class folders: where known class names are, or else the top."""
    depth = max(map(len, folders))
    levels = [{value_key(names[i]) for names in folders if i < len(names)} for i in range(depth)]
    for level, names in enumerate(levels):
        if names & KNOWN_NAMES:
            return level
    # As in patient/0 and patient/1.
    return int(depth > 1 and levels[1] == {"0", "1"} and len(levels[0]) > 2)
