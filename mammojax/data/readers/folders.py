"""The user's own images: in class folders, with tables, or both. BUSI and BUS-UCLM come so too."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mammojax.data.classes import span
from mammojax.data.dataset import DataOptions, running_numbers
from mammojax.data.images.annotations import Annotation
from mammojax.data.images.sources import FileSource
from mammojax.data.problems import Problems
from mammojax.data.readers.companions import Files, sidecar_boxes, sidecar_key, tables_within
from mammojax.data.readers.described import Described, describe, joined, mask_columns
from mammojax.data.readers.joining import Names
from mammojax.data.readers.listing import Entry, Listing, incomplete
from mammojax.data.readers.paths import FEW_CLASSES, Paths, is_shown, read_paths
from mammojax.data.readers.tree import Tree
from mammojax.data.tables.column_roles import read_columns
from mammojax.data.tables.labels import Labels
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError, listing

_BUSI_STEM = re.compile(r"(benign|malignant|normal) \(\d+\)", re.IGNORECASE)
_MASTERY_STEM = re.compile(r"img \(\d+\)(_\w+)?", re.IGNORECASE)


def read_images(
    tree: Tree,
    options: DataOptions,
    sizes: Sequence[int] = (),
    table: Sheet | None = None,
    needs_labels: bool | None = True,
) -> Listing:
    """The images of `tree`, joined to `table`, or else to whichever of its tables fit them.

    Args:
        needs_labels: None if a table's labels are not even to be read.
    """
    problems, files = Problems(table.name if table else str(tree.root)), Files(tree, sizes)
    sidecars, notes = sidecar_boxes(tree), tree.unread_notes()
    sheets = [table] if table else tables_within(tree, sidecars, options, notes)
    sheets = [sheet.blanked(options.missing) for sheet in sheets]
    listed = [mask_columns(own, files.names, files.flat, tree.root, options) for own in sheets]
    masks = files.masks([row for own in listed for _, pairs in own for row in pairs["image"]])
    places = [row for row in range(len(files.paths)) if row not in masks]
    if not places:
        raise InputError(f"{tree.root}: holds masks, but no images. {' '.join(notes)}")
    dicoms = {at: files.paths[row] for at, row in enumerate(places) if files.dicom_keys(row)}
    names = Names([files.names.ids[row] for row in places], dicoms)

    paths = read_paths(tree.root, names.ids, options)
    are_labelled: bool | None = paths.labels is not None and all(map(span, set(paths.labels)))
    if needs_labels is None:
        are_labelled = None
    gives_labels = are_labelled is False or bool(options.label)
    found = [
        joined(*own, names, tree.root, options, gives_labels)
        for own in zip(sheets, listed, strict=True)
    ]
    if idle := [Path(own.name).name for own, fit in zip(sheets, found, strict=True) if not fit]:
        if table:
            raise InputError(f"{table.name}: no column matches the images under {tree.root}.")
        notes.append(f"Not used, since no column matches the images' names: {listing(idle, 3)}.")
    tables = [own for own in found if own]
    described = describe(tables, names.ids, options, problems, are_labelled) if tables else None
    for key in ("label", "group", "mask") if described is None else ():
        if given := getattr(options, key):
            Sheet(str(tree.root), pd.DataFrame(), True).find(given, f"data.{key}")

    kept = np.arange(len(places))
    if described and not described.listed.all():
        strays = [names.ids[row] for row in np.flatnonzero(~described.listed).tolist()]
        fate = "and are left out" if described.labels else "and keep what their paths say"
        notes.append(
            f"{len(strays)} image(s) in the folder are not in {described.sheet.name}, {fate}: "
            f"{listing(strays, 3)}."
        )
        kept = kept[described.listed] if described.labels else kept
    ids = [names.ids[row] for row in kept.tolist()]
    paths = paths if len(ids) == len(places) else read_paths(tree.root, ids, options)
    if not (are_labelled or options.positive or "label" in paths.fields):
        patients = [files.dicom_keys(places[row]).get("PatientID") for row in kept.tolist()]
        paths = _without_patient_classes(paths, patients)
    labels = _labels(paths, described, kept, options, notes)
    if labels is None and needs_labels:
        if described and options.label:
            described.sheet.find(options.label, "data.label")
        columns = f" The table has {listing(described.sheet.cells, 40)}." if described else ""
        problems.add(
            f"{paths.no_labels} Put each class in a folder of its own, add a table of file and "
            f"label, or name the class's part of the path with data.pattern.{columns}",
            **{"label": "COLUMN"} if described else {},
        )
    labels = labels or Labels.none(len(ids))

    own_masks: dict[int | None, list[int]] = defaultdict(list)
    for mask, image in sorted(masks.items()):
        own_masks[image].append(mask)
    entries, subsets, columns_read = [], paths.subsets, None
    if described:
        sheet = replace(described.sheet, cells=described.sheet.cells.iloc[kept])
        columns_read = read_columns(sheet, options, described.taken)
        subsets = np.where(columns_read.subsets == "", subsets, columns_read.subsets)
        notes += described.notes
    listed_masks, listed_boxes = (described.masks, described.boxes) if described else ({}, {})
    for at, row in enumerate(kept.tolist()):
        path = files.paths[places[row]]
        mask_rows = listed_masks.get(row) or own_masks.get(places[row], [])
        boxes = listed_boxes.get(row) or (sidecars.get(sidecar_key(path), []) if sidecars else [])
        sources = tuple(FileSource(files.paths[own]) for own in dict.fromkeys(mask_rows))
        marks = Annotation(masks=sources, boxes=tuple(dict.fromkeys(boxes)))
        entries.append(
            Entry(
                id=ids[at],
                source=FileSource(path),
                label=labels.values[at],
                family=paths.families[at],
                is_copy=paths.is_copy[at],
                subset=subsets[at],
                annotation=marks if sources or boxes else None,
            )
        )
    name, shortfall = _known_set(entries, tree, table)
    roles = dict(paths.roles)
    for clue in filter(is_shown, paths.clues):
        is_label = np.array_equal(running_numbers(clue.grouping), running_numbers(labels.values))
        roles.setdefault(clue.name, "label" if is_label else "not used" if clue.recurring else "id")
    left_out = {
        "masks": len(masks),
        "images without a row": len(places) - len(kept),
        "rows without an image": described.idle_rows if described else 0,
    }
    result = Listing(
        name,
        entries,
        notes + shortfall + _annotation_notes(entries, len(masks)),
        labels.positive,
        disease=labels.disease,
        clues=paths.clues,
        roles=roles,
        fields=paths.fields,
        columns=columns_read,
        problems=problems,
        left_out=dict(tree.left_out() + Counter(left_out)),
        surveyed=[files.infos[places[row]] for row in kept],
    )
    if len(tables) == 1 and tables[0].join.by_file:
        # In the table's order.
        first_rows = tables[0].join.pairs.groupby("image")["row"].min().reindex(kept)
        result = result.rows(np.argsort(first_rows.fillna(np.inf).to_numpy(), kind="stable"))
    return result


def _without_patient_classes(paths: Paths, patients: list[str | None]) -> Paths:
    """Folders that each hold one patient are no classes, and may bear her name."""
    if paths.labels is None or len(folders := set(paths.labels)) < 2:
        return paths
    owners = set(zip(paths.labels, patients, strict=True))
    is_one_each = None not in patients and len(owners) == len(folders)
    if is_one_each or len(folders) > max(FEW_CLASSES, len(patients) / len(folders)):
        reason = f"Its {len(folders)} folders look like patients, not classes."
        return replace(paths, labels=None, no_labels=reason)
    return paths


def _labels(
    paths: Paths, described: Described | None, kept: np.ndarray, options: DataOptions, notes: list
) -> Labels | None:
    """The table's labels, or else those of the paths."""
    if not (described and described.labels):
        return None if paths.labels is None or options.label else Labels(paths.labels)
    labels = described.labels._replace(values=described.labels.values[kept])
    pairs = Counter(() if paths.labels is None else zip(paths.labels, labels.values, strict=True))
    spans = ((span(ours), span(theirs), count) for (ours, theirs), count in pairs.items())
    if clashes := sum(count for a, b, count in spans if a and b and not a & b):
        notes.append(f"For {clashes} image(s) the path gives another class; the table is followed.")
    return labels


def _annotation_notes(entries: list[Entry], mask_count: int) -> list[str]:
    marks = [entry.annotation for entry in entries if entry.annotation]
    paired = {mask for own in marks for mask in own.masks}
    notes = []
    if mask_count:
        idle = mask_count - len(paired)
        notes.append(
            f"{len(paired)} mask(s) belong to {sum(bool(own.masks) for own in marks)} image(s)"
            + (f", and {idle} to none." if idle else ".")
        )
    if boxes := [len(own.boxes) for own in marks if own.boxes]:
        notes.append(f"{sum(boxes)} box(es) belong to {len(boxes)} image(s).")
    return notes


def _known_set(entries: list[Entry], tree: Tree, table: Sheet | None) -> tuple[str, list[str]]:
    """The data set's name, and a note if a published one is incomplete."""
    if table and Path(table.name).parent == tree.root:
        return table.name, []
    stems = (Path(entry.id).stem for entry in entries)
    if all(_BUSI_STEM.fullmatch(Path(entry.id).stem) for entry in entries):
        return "BUSI", incomplete("BUSI", len(entries), 780)
    if {e.label for e in entries} == {"cancer", "non-cancer"} and all(
        map(_MASTERY_STEM.fullmatch, stems)
    ):
        name, originals = "Mammogram Mastery", len({entry.family for entry in entries})
        return name, incomplete(name, originals, 745, "original images")
    return str(tree.root), []
