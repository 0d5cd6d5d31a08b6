"""From what a reader found to a grouped data set of images."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mammojax.data.classes import UNLABELLED, check_positive, class_names
from mammojax.data.dataset import DataOptions, Dataset, merge_groupings, running_numbers
from mammojax.data.identity.clues import Clue
from mammojax.data.identity.duplicates import duplicate_groups
from mammojax.data.identity.hierarchy import fold_keys, hierarchy, side_in
from mammojax.data.identity.keys import Identity, find_keys
from mammojax.data.identity.sweeps import sweep_groups
from mammojax.data.images.collection import ImageInfo, Images, resize, thumbnail
from mammojax.data.problems import Problems
from mammojax.data.readers.listing import Entry, Listing
from mammojax.data.spelling import cell_key
from mammojax.data.tables.column_roles import read_columns
from mammojax.data.tables.features import Schema
from mammojax.data.tables.reading import read_features
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError, listing

_HEADER_KEYS = {
    "PatientID": "patient",
    "PatientName": "patient",
    "StudyInstanceUID": "study",
    "AccessionNumber": "study",
}
_MOST_OF_AN_EXAM = 20
_LOOKS_SIZE = 8


def image_dataset(
    found: Listing,
    infos: list[ImageInfo],
    options: DataOptions,
    unreadable: Sequence[str] = (),
    schema: Schema | None = None,
    joins_lookalikes: bool = True,
) -> Dataset:
    """Join patients, studies, known copies and near-duplicates into one grouping.

    Args:
        unreadable: why each image that `found` no longer lists stops the run.
        schema: the clinical columns of a saved model, in place of `data.features`.
    """
    entries, notes = found.entries, list(found.notes)
    problems = found.problems or Problems(found.name)
    if unreadable:
        lines = listing((f"\n    {own}" for own in unreadable), 100).replace(", \n", "\n")
        problems.add(f"{len(unreadable)} image(s) cannot be read. Replace or remove:{lines}")
    if not entries:
        problems.raise_any()
        raise InputError(f"{found.name}: no readable image was found. {' '.join(notes)}")
    ids, labels = _column([e.id for e in entries]), class_names(e.label for e in entries)
    subsets, families = _column([e.subset for e in entries]), _shared([e.family for e in entries])
    subgroups = _subgroups(found, infos)
    # What a reader knows of its images serves as their table.
    table = Sheet(found.name, pd.DataFrame(subgroups, range(len(ids)), dtype="str"), True)
    columns = found.columns or read_columns(table, replace(options, group=None, ignore=()), {})
    # To predict on, a few files of one study are one exam; to train on, its id is a placeholder.
    studies = {info.keys.get("StudyInstanceUID") for info in infos}
    is_one_exam = len(studies) == 1 and None not in studies and len(infos) <= _MOST_OF_AN_EXAM
    clues = _clues(found, infos, is_one_exam and not joins_lookalikes)
    identity = _identity(clues, infos, labels, subsets, families, not found.fields)

    roles, clinical = _path_roles(found, identity), None
    if found.columns:
        columns.settle(identity, problems)
        subgroups |= columns.take_subgroups()
    if schema or options.features:
        clinical = read_features(columns, labels, options, schema, notes, problems)
    if found.columns:
        roles |= {name: columns.roles.get(name, "not used") for name in columns.sheet.cells}
    sites = (
        columns.sites(problems) if "site" not in subgroups or options.site else subgroups["site"]
    )
    if identity.rivals:
        problems.add(
            f"either of '{identity.rivals[0]}' and '{identity.rivals[1]}' could be the patient, "
            f"as in {ids[0]}. Name the one that is: a column with data.group, or a part of the "
            "path with data.pattern.",
            pattern="PATTERN",
        )
    if problems.found and found.positive is None and UNLABELLED not in labels:
        check_positive(sorted(set(labels)), options, problems)
    problems.raise_any()

    unnamed = ~identity.covered("patient", "study")
    if 0 < unnamed.sum() < len(entries):
        notes.append(f"{unnamed.sum()} image(s) name no patient or study.")
    if blank := [own for own, info in zip(ids, infos, strict=True) if info.is_blank]:
        notes.append(f"{len(blank)} image(s) are blank: {listing(blank, 3)}.")
    originals, duplicates = _originals(entries), None
    groups = merge_groupings(identity.groups, families)
    grouped_by = [unit for unit in ("patient", "study", "id") if identity.of(unit)]
    grouped_by += ["source image"] * bool(families.max() < len(entries) - 1)
    if joins_lookalikes:
        # A known copy follows its original, so it needs no search.
        searched, member_of = np.unique(originals, return_inverse=True)
        duplicates = duplicate_groups([infos[row] for row in searched])[member_of]
        groups = merge_groupings(groups, duplicates)
        grouped_by.append("near-duplicates")
        if len(loose := searched[unnamed[searched]]) > 1 and not found.official_only:
            sweeps = np.arange(len(entries))
            sweeps[loose] = len(ids) + sweep_groups([infos[row] for row in loose], groups[loose])
            before, groups = groups.max(), merge_groupings(groups, sweeps)
            grouped_by += ["neighbouring frames"] * bool(groups.max() < before)

    lateralities = (
        list(found.fields.get("side", ())),
        [entry.laterality for entry in entries],
        [info.laterality for info in infos],
        [side_in(own) for own in ids] if identity.keys else [],
    )
    return Dataset(
        name=found.name,
        inputs=Images.of([entry.source for entry in entries], infos),
        ids=ids,
        labels=labels,
        groups=groups,
        grouped_by=" and ".join(grouped_by),
        **hierarchy(identity, clues, columns.sheet.cells, filter(len, lateralities), ids.tolist()),
        sites=sites,
        clinical=clinical,
        measures=columns.measures(only_ages=False) if found.columns else {},
        cells=columns.sheet.cells.reset_index(drop=True),
        fold_keys=fold_keys(identity, [cell_key(own) for own in ids]),
        originals=originals,
        official_split=subsets,
        positive=found.positive,
        disease=found.disease,
        subgroups=subgroups,
        official_only=found.official_only,
        annotations=tuple(entry.annotation for entry in entries),
        duplicates=duplicates,
        synthetic=found.synthetic,
        roles=roles,
        context=columns.context() if found.columns else {},
        left_out=found.left_out,
        notes=tuple(notes),
    )


def _subgroups(found: Listing, infos: list[ImageInfo]) -> dict[str, np.ndarray]:
    """From the DICOM headers, the reader and `data.pattern`. A site in a header gets a number."""
    institutions = running_numbers([info.site for info in infos])
    sites = [f"site {number + 1}" if number >= 0 else "not given" for number in institutions]
    in_headers = {"site": sites, "view": [info.view for info in infos]}
    subgroups = {name: _column(own) for name, own in in_headers.items() if len(set(own)) > 1}
    for name in dict.fromkeys(name for entry in found.entries for name in entry.subgroups):
        subgroups[name] = _column([entry.subgroups.get(name, "") for entry in found.entries])
    named = (name for name in ("site", "side", "view") if name in found.fields)
    return subgroups | {name: class_names(found.fields[name]) for name in named}


def _clues(found: Listing, infos: list[ImageInfo], is_one_exam: bool) -> list[Clue]:
    given = [None if entry.patient is None else repr(entry.patient) for entry in found.entries]
    clues = [Clue.of_keys("", given, "patient"), *found.clues]
    clues += found.columns.clues if found.columns else []
    in_headers = [
        Clue.of_keys(f"DICOM {name}", [info.keys.get(name) for info in infos], unit)
        for name, unit in _HEADER_KEYS.items()
    ]
    return clues + [own if is_one_exam else own.trusted() for own in in_headers]


def _path_roles(found: Listing, identity: Identity) -> dict[str, str]:
    roles = found.roles | {name: role for name, role in identity.roles.items() if name}
    # A part of the name that only repeats a key is that key too.
    for clue in (own for own in found.clues if roles.get(own.name) == "not used"):
        same = running_numbers(clue.grouping)
        for key in identity.keys:
            if np.array_equal(running_numbers(key.grouping), same):
                roles[clue.name] = identity.roles[key.name]
    return roles


def _identity(
    clues: list[Clue],
    infos: list[ImageInfo],
    labels: np.ndarray,
    subsets: np.ndarray,
    families: np.ndarray,
    guess_folders: bool,
) -> Identity:
    # Augmented copies share every part of their name, which is no evidence of a patient.
    firsts = np.unique(families, return_index=True)[1]
    judged = {clue.rows(firsts): clue for clue in clues}

    def looks(rows: np.ndarray, _: str) -> np.ndarray:
        small = (resize(thumbnail(infos[r]), _LOOKS_SIZE, _LOOKS_SIZE) for r in firsts[rows])
        return np.array([own.ravel() for own in small], float)

    result = find_keys(list(judged), labels[firsts], looks, subsets[firsts], guess_folders)
    identity = Identity(np.arange(len(labels)), rivals=result.rivals)
    for clue, unit in result.keys.items():
        identity.add(judged[clue], unit)
    return identity


def _column(values: list[str]) -> np.ndarray:
    return np.array(values, object)


def _shared(keys: Sequence[Hashable]) -> np.ndarray:
    """Running numbers of keys, where None is shared with nobody."""
    return running_numbers(
        [f"#{row}" if key is None else repr(key) for row, key in enumerate(keys)]
    )


def _originals(entries: list[Entry]) -> np.ndarray:
    original_of = {e.family: row for row, e in enumerate(entries) if e.family and not e.is_copy}
    return np.array(
        [original_of.get(e.family, row) if e.is_copy else row for row, e in enumerate(entries)]
    )
