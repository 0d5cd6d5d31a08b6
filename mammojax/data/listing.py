"""What a reader finds, and how that becomes a grouped data set of images."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mammojax.data.annotations import Annotation
from mammojax.data.classes import class_names
from mammojax.data.dataset import Dataset, merge_groupings, running_numbers
from mammojax.data.duplicates import duplicate_groups
from mammojax.data.images import ImageInfo, Images
from mammojax.data.sources import Source
from mammojax.errors import InputError, listing


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled image.

    Attributes:
        patient: any key that the images of one patient share.
        family: any key shared by an image and its augmented copies.
        is_copy: whether this is an augmented copy. It only trains if its family has an original.
        group: any key shared by other images that must stay together.
        side: "train" or "test" in an official split.
    """

    id: str
    source: Source
    label: str
    patient: Hashable = None
    family: Hashable = None
    is_copy: bool = False
    group: Hashable = None
    side: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    annotation: Annotation | None = None


@dataclass(frozen=True)
class Listing:
    """A reader's result. The fields after `entries` are those of `Dataset`."""

    name: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    positive: str | None = None
    official_only: bool = False
    synthetic: bool = False


def incomplete(name: str, found: int, expected: int, unit: str = "images") -> list[str]:
    """A note, if fewer are here than the published data set has."""
    return [f"Only {found} of {name}'s {expected} {unit} are here."] if found < expected else []


def image_dataset(found: Listing, infos: list[ImageInfo]) -> Dataset:
    """Join patients, known copies and look-alikes into one grouping."""
    entries, notes = found.entries, list(found.notes)
    if not entries:
        raise InputError(f"{found.name}: no readable image was found. {' '.join(notes)}")
    originals = _originals(entries)

    in_headers = [info.patient for info in infos]
    if len(set(in_headers)) == 1 and len(entries) > 1 and in_headers[0]:
        notes.append("All DICOM files have one patient id, which is taken as a placeholder.")
        in_headers = [None] * len(entries)
    named = [entry.patient for entry in entries]
    patients = merge_groupings(_shared(named), _shared(in_headers))
    unnamed = sum(a is None and b is None for a, b in zip(named, in_headers, strict=True))
    if 0 < unnamed < len(entries):
        notes.append(f"{unnamed} image(s) name no patient, and count as one each.")

    # A known copy follows its original, so it needs no search.
    searched = np.unique(originals)
    duplicates = duplicate_groups([infos[row] for row in searched])
    duplicates = duplicates[np.searchsorted(searched, originals)]
    families = _shared([entry.family for entry in entries])
    others = merge_groupings(patients, _shared([entry.group for entry in entries]))
    grouped_by = [
        *["patient"] * (unnamed < len(entries)),
        *["id"] * bool(others.max() < patients.max()),
        *["source image"] * bool(families.max() < len(entries) - 1),
        "near-duplicates",
    ]
    if blank := [entry.id for entry, info in zip(entries, infos, strict=True) if info.is_blank]:
        notes.append(f"{len(blank)} image(s) are blank: {listing(blank, 3)}.")

    subgroups = dict.fromkeys(name for entry in entries for name in entry.subgroups)
    return Dataset(
        name=found.name,
        inputs=Images.of([entry.source for entry in entries], infos),
        ids=_column([entry.id for entry in entries]),
        labels=class_names(entry.label for entry in entries),
        groups=merge_groupings(others, families, duplicates),
        grouped_by=" and ".join(grouped_by),
        patients=patients if unnamed < len(entries) else None,
        originals=originals,
        official_split=_column([entry.side for entry in entries]),
        positive=found.positive,
        subgroups={
            n: _column([entry.subgroups.get(n, "") for entry in entries]) for n in subgroups
        },
        official_only=found.official_only,
        annotations=tuple(entry.annotation for entry in entries),
        duplicates=duplicates,
        synthetic=found.synthetic,
        notes=tuple(notes),
    )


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
