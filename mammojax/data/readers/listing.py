"""What a reader finds, and how that becomes a grouped data set of images."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mammojax.data.classes import UNLABELLED, check_positive, class_names
from mammojax.data.dataset import DataOptions, Dataset, merge_groupings, running_numbers
from mammojax.data.identity.clues import Clue
from mammojax.data.identity.duplicates import duplicate_groups
from mammojax.data.identity.keys import Identity, find_keys
from mammojax.data.identity.sweeps import sweep_groups
from mammojax.data.images.annotations import Annotation
from mammojax.data.images.collection import ImageInfo, Images, resize, thumbnail
from mammojax.data.images.sources import Source
from mammojax.data.problems import Problems
from mammojax.data.tables.columns import Columns
from mammojax.errors import InputError, listing

_HEADER_KEYS = {
    "PatientID": "patient",
    "PatientName": "patient",
    "StudyInstanceUID": "study",
    "AccessionNumber": "study",
}
_LOOKS_SIZE = 8


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled image.

    Attributes:
        patient: any key that the images of one patient share.
        family: any key shared by an image and its augmented copies.
        is_copy: whether this is an augmented copy. It only trains if its family has an original.
        side: "train" or "test" in an official split.
    """

    id: str
    source: Source
    label: str
    patient: Hashable = None
    family: Hashable = None
    is_copy: bool = False
    side: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    annotation: Annotation | None = None


@dataclass(frozen=True)
class Listing:
    """A reader's result. The fields not listed here are those of `Dataset`.

    Attributes:
        clues: to identity, from the paths.
        fields: the parts of the paths that `data.pattern` names.
        columns: of the joined tables, with a row for each entry.
        problems: those found so far, to be told together with any of the images.
        surveyed: what `survey` gave for each entry, if the reader has called it.
    """

    name: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    positive: str | None = None
    official_only: bool = False
    synthetic: bool = False
    disease: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    clues: list[Clue] = field(default_factory=list)
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    columns: Columns | None = None
    problems: Problems | None = None
    surveyed: list[ImageInfo | str] | None = None

    def rows(self, rows: np.ndarray) -> "Listing":
        return replace(
            self,
            entries=[self.entries[row] for row in rows],
            clues=[clue.rows(rows) for clue in self.clues],
            fields={name: values[rows] for name, values in self.fields.items()},
            columns=self.columns and self.columns.rows(rows),
            surveyed=self.surveyed and [self.surveyed[row] for row in rows],
        )


def incomplete(name: str, found: int, expected: int, unit: str = "images") -> list[str]:
    """A note, if fewer are here than the published data set has."""
    return [f"Only {found} of {name}'s {expected} {unit} are here."] if found < expected else []


def image_dataset(
    found: Listing, infos: list[ImageInfo], options: DataOptions, unreadable: Sequence[str] = ()
) -> Dataset:
    """Join patients, studies, known copies and look-alikes into one grouping.

    Args:
        unreadable: why each image that `found` no longer lists stops the run.
    """
    entries, notes, problems = (
        found.entries,
        list(found.notes),
        found.problems or Problems(found.name),
    )
    if unreadable:
        lines = listing((f"\n    {own}" for own in unreadable), 100).replace(", \n", "\n")
        problems.add(f"{len(unreadable)} image(s) cannot be read. Replace or remove:{lines}")
    if not entries:
        problems.raise_any()
        raise InputError(f"{found.name}: no readable image was found. {' '.join(notes)}")
    labels = class_names(entry.label for entry in entries)
    sides = _column([entry.side for entry in entries])
    families = _shared([entry.family for entry in entries])
    identity = _identity(found, infos, labels, sides, families)
    subgroups = {
        name: _column([entry.subgroups.get(name, "") for entry in entries])
        for name in dict.fromkeys(name for entry in entries for name in entry.subgroups)
    }
    subgroups |= {
        n: class_names(v) for n, v in found.fields.items() if n in ("site", "side", "view")
    }
    context = {name: subgroups[name] for name in found.fields.keys() & {"site"}}
    roles = found.roles | {name: role for name, role in identity.roles.items() if name}
    # A part of the name that only repeats a key is that key too.
    for clue in (own for own in found.clues if roles.get(own.name) == "not used"):
        same = running_numbers(clue.grouping)
        for key in identity.keys:
            if np.array_equal(running_numbers(key.grouping), same):
                roles[clue.name] = identity.roles[key.name]
    if found.columns:
        found.columns.settle(identity, problems)
        subgroups |= found.columns.take_subgroups()
        context |= found.columns.context()
        roles |= {n: found.columns.roles.get(n, "not used") for n in found.columns.sheet.cells}
    if identity.rivals:
        problems.add(
            f"either of '{identity.rivals[0]}' and '{identity.rivals[1]}' could be the patient, "
            f"as in {entries[0].id}. Name the one that is: a column with data.group, or a part "
            "of the path with data.pattern.",
            pattern="{patient}_*",
        )
    if problems.found and found.positive is None and UNLABELLED not in labels:
        check_positive(sorted(set(labels)), options, problems)
    problems.raise_any()

    unnamed = ~identity.covered("patient", "study")
    if 0 < unnamed.sum() < len(entries):
        notes.append(f"{unnamed.sum()} image(s) name no patient or study.")
    if blank := [entry.id for entry, info in zip(entries, infos, strict=True) if info.is_blank]:
        notes.append(f"{len(blank)} image(s) are blank: {listing(blank, 3)}.")
    # A known copy follows its original, so it needs no search.
    originals = _originals(entries)
    searched, member_of = np.unique(originals, return_inverse=True)
    duplicates = duplicate_groups([infos[row] for row in searched])[member_of]
    groups = merge_groupings(identity.groups, families, duplicates)
    grouped_by = [unit for unit in ("patient", "study", "id") if identity.of(unit)]
    grouped_by += ["source image"] * bool(families.max() < len(entries) - 1) + ["near-duplicates"]
    if len(loose := searched[unnamed[searched]]) > 1 and not found.official_only:
        sweeps = np.arange(len(entries))
        sweeps[loose] = len(entries) + sweep_groups([infos[row] for row in loose], groups[loose])
        before, groups = groups.max(), merge_groupings(groups, sweeps)
        grouped_by += ["neighbouring frames"] * bool(groups.max() < before)

    return Dataset(
        name=found.name,
        inputs=Images.of([entry.source for entry in entries], infos),
        ids=_column([entry.id for entry in entries]),
        labels=labels,
        groups=groups,
        grouped_by=" and ".join(grouped_by),
        patients=identity.patients,
        originals=originals,
        official_split=sides,
        positive=found.positive,
        disease=found.disease,
        subgroups=subgroups,
        official_only=found.official_only,
        annotations=tuple(entry.annotation for entry in entries),
        duplicates=duplicates,
        synthetic=found.synthetic,
        roles=roles,
        context=context,
        notes=tuple(notes),
    )


def _identity(
    found: Listing,
    infos: list[ImageInfo],
    labels: np.ndarray,
    sides: np.ndarray,
    families: np.ndarray,
) -> Identity:
    given = [None if entry.patient is None else repr(entry.patient) for entry in found.entries]
    clues = [Clue.of_keys("", given, "patient"), *found.clues]
    clues += found.columns.clues if found.columns else []
    clues += [
        Clue.of_keys(f"DICOM {name}", [info.keys.get(name) for info in infos], unit).trusted()
        for name, unit in _HEADER_KEYS.items()
    ]
    # Augmented copies share every part of their name, which is no evidence of a patient.
    firsts = np.unique(families, return_index=True)[1]
    judged = {clue.rows(firsts): clue for clue in clues}

    def looks(rows: np.ndarray, _: str) -> np.ndarray:
        small = (resize(thumbnail(infos[r]), _LOOKS_SIZE, _LOOKS_SIZE) for r in firsts[rows])
        return np.array([own.ravel() for own in small], float)

    result = find_keys(list(judged), labels[firsts], looks, sides[firsts], not found.fields)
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
