"""What a reader finds."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from mammojax.data.identity.clues import Clue
from mammojax.data.images.annotations import Annotation
from mammojax.data.images.collection import ImageInfo
from mammojax.data.images.sources import Source
from mammojax.data.problems import Problems
from mammojax.data.tables.columns import Columns


@dataclass(frozen=True, slots=True)
class Entry:
    """One labelled image.

    Attributes:
        patient: any key that the images of one patient share.
        family: any key shared by an image and its augmented copies.
        is_copy: whether this is an augmented copy. It only trains if its family has an original.
        laterality: "l" or "r", if the reader knows.
        subset: "train" or "test" in an official split.
    """

    id: str
    source: Source
    label: str
    patient: Hashable = None
    family: Hashable = None
    is_copy: bool = False
    subset: str = ""
    subgroups: dict[str, str] = field(default_factory=dict)
    annotation: Annotation | None = None
    laterality: str = ""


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
    left_out: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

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
