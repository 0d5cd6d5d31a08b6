"""A table of image paths and labels, with patients, masks and subgroups if it has them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mammojax.data.annotations import Annotation
from mammojax.data.classes import class_names
from mammojax.data.columns import assign_roles, label_candidates, named
from mammojax.data.dataset import DataOptions, merge_groupings
from mammojax.data.decoding import IMAGE_SUFFIXES
from mammojax.data.features import MAX_CATEGORIES
from mammojax.data.listing import Entry, Listing
from mammojax.data.readers.folders import class_folders
from mammojax.data.readers.names import original_of, patient_in
from mammojax.data.sheet import Sheet, is_missing
from mammojax.data.sources import FileSource
from mammojax.data.spelling import column_key
from mammojax.data.tree import Tree, scan
from mammojax.errors import InputError, listing

_PATH = re.compile(r"(image|img|dicom)?(file|filename|(file)?path)|(image|img)(name|id)?")
_MASK = re.compile(r".*mask.*")


class Finder:
    """Finds the file that a cell means, whatever its slashes, case, folder or missing extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        tree, index = scan(self.folder), defaultdict(list)
        for path in tree.images + tree.masks:
            for name in {path.name.casefold(), path.stem.casefold()}:
                index[name].append(path)
        return index

    def matches(self, cell: str) -> list[Path]:
        written = Path(cell.replace("\\", "/"))
        if os.path.isfile(self.folder / written):  # noqa: PTH113 - this one never raises
            return [self.folder / written]
        # What is left of the path may be shorter or longer than the one on disk, but must agree.
        wanted = [part.casefold() for part in reversed(written.parent.parts)]
        return [
            path
            for path in self._by_name.get(written.name.casefold(), ())
            if all(
                ours.casefold() == theirs
                for ours, theirs in zip(
                    reversed(path.parent.relative_to(self.folder).parts), wanted, strict=False
                )
            )
        ]


def path_column(sheet: Sheet, folder: Path, options: DataOptions) -> str | None:
    """The column of image paths, or None if this is a table of features."""
    passed_over = {*named(sheet, _MASK), *(sheet.find(n, "data.ignore") for n in options.ignore)}
    head, finder, by_name = sheet.cells.head(20), Finder(folder), named(sheet, _PATH)
    for name in (name for name in head if name not in passed_over):
        has_suffix = head[name].str.lower().str.endswith(IMAGE_SUFFIXES).any()
        if not (has_suffix or name in by_name):
            continue
        # A wide table whose images are not here holds features that were taken from them.
        if (has_suffix and head.shape[1] <= 5) or any(map(finder.matches, head[name])):
            return name
    return None


def listed_images(sheet: Sheet, folder: Path, column: str) -> list[Path]:
    finder, paths, faults = Finder(folder), [], []
    for line, cell in sheet.complete(column).items():
        paths += (matches := finder.matches(cell))[:1]
        if len(matches) != 1:
            fault = f"could be {listing(matches, 3)}" if matches else "no such file"
            faults.append(f"line {line}: {cell}: {fault}")
    if faults:
        lines = "\n  ".join(faults)
        raise InputError(
            f"{sheet.name}: {len(faults)} image(s) were not found from {folder}:\n  {lines}"
        )
    return paths


def id_within(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def read_manifest(sheet: Sheet, folder: Path, column: str, options: DataOptions) -> Listing:
    paths = listed_images(sheet, folder, column)
    if options.label is None and not label_candidates(sheet, set()):
        # The table may only add patients to images that lie in class folders.
        with suppress(ValueError):
            places = class_folders(Tree(folder, paths, [], []))
            labels = [places[path][0] for path in paths]
            sheet = replace(sheet, cells=sheet.cells.assign(label=labels))
    mask_columns = named(sheet, _MASK)
    roles = assign_roles(sheet, replace(options, ignore=(*options.ignore, column, *mask_columns)))
    together = merge_groupings(np.arange(len(paths)), *roles.groups.values())
    subgroups = {
        column_key(name).replace(" ", "_"): class_names(sheet.cells[name])
        for name in roles.rest
        if sheet.cells[name].nunique() <= MAX_CATEGORIES
    }
    masks = defaultdict(list)
    for name in mask_columns:
        given = ~is_missing(sheet.cells[name]) & sheet.cells[name].str.lower().str.endswith(
            IMAGE_SUFFIXES
        )
        files = listed_images(replace(sheet, cells=sheet.cells[given]), folder, name)
        for row, file in zip(np.flatnonzero(given).tolist(), files, strict=True):
            masks[paths[row]].append(FileSource(file))

    entries: dict[str, Entry] = {}
    for row, path in enumerate(paths):
        stem, is_copy = original_of(path.stem)
        entry = Entry(
            id=id_within(folder, path),
            source=FileSource(path),
            label=roles.labels[row],
            patient=patient_in(path.stem) if roles.patients is None else int(roles.patients[row]),
            family=(path.parent, stem),
            is_copy=is_copy,
            group=int(together[row]),
            side=roles.official_split[row],
            subgroups={name: values[row] for name, values in subgroups.items()},
            annotation=Annotation(masks=tuple(masks[path])) if path in masks else None,
        )
        first = entries.setdefault(entry.id, entry)
        if (first.label, first.patient, first.side) != (entry.label, entry.patient, entry.side):
            raise InputError(
                f"{sheet.name}: line {sheet.cells.index[row]} lists {entry.id} again, with another "
                "label, patient or split."
            )
    notes = [*sheet.notes, *roles.notes]
    if repeats := len(paths) - len(entries):
        notes.append(f"{repeats} row(s) repeat an image, which counts once.")
    return Listing(sheet.name, list(entries.values()), notes, roles.positive)
