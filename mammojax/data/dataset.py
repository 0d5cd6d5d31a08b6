"""Labelled samples, and the groups that no split may cut."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mammojax.data.images.annotations import Annotation, Lesions
from mammojax.data.images.collection import require_readable, survey
from mammojax.data.inputs import Inputs
from mammojax.data.tables.features import Features
from mammojax.data.tables.sheet import Sheet
from mammojax.errors import InputError, listing


@dataclass(frozen=True)
class DataOptions:
    """The `data` keys of a config. None leaves the choice to the reader."""

    label: str | None = None
    group: str | None = None
    positive: str | Sequence[str] | None = None
    task: str = "classes"
    crops: bool = False
    ignore: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    table: str | None = None
    pattern: str | None = None
    site: str | None = None
    fold: str | None = None

    def __post_init__(self) -> None:
        if self.task not in (tasks := ("classes", "abnormal", "malignant")):
            raise InputError(f"data.task is {self.task!r}; choose from {listing(tasks)}.")
        for key in ("ignore", "features", "mask", "missing"):
            given = getattr(self, key) or ()
            items = given.split(",") if isinstance(given, str) else given
            object.__setattr__(self, key, tuple(str(item).strip() for item in items))


@dataclass(frozen=True)
class Dataset:
    """Every array has one entry per sample.

    Attributes:
        inputs: what models see.
        groups: running numbers. No group is in both a training and a test set.
        patients: running numbers, or None when the data does not say.
        breasts, exams: likewise. A breast is one side in one exam.
        sites: names, or None.
        clinical: for images, the columns of `data.features`.
        measures: numeric columns that describe the samples, such as age, with NaN where missing.
        cells: the text of the table behind the samples, if there is one.
        strata: the labels before `data.task` merged any, which folds are balanced by.
        fold_keys: hashes of ids, by which the same patient falls in the same fold in any run.
        given_folds: the user's own, from 0.
        seen: whether the model that a run starts from knows the sample's group. It is never tested.
        left_out: how many files or rows are no samples, by reason.
        originals: row of the sample that this one is an augmented copy of, or its own row.
        official_split: "train", "test" or "".
        positive: the class that sensitivity and AUC are about.
        disease: "malignant" or "abnormal", if the label's heading says that `positive` is that.
        official_only: whether the official split is the only one known to keep patients apart.
        annotations: each image's lesions, where the data marks any.
        duplicates: running numbers shared by samples that are copies of each other.
        roles: what each column and each part of the paths was taken for.
        context: for images, what a table says of each one's device, site and marks.
        notes: what the user should know of how the data was read.
        every_class: the classes to score over, where some may have no sample.
    """

    name: str
    inputs: Inputs
    ids: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    grouped_by: str
    patients: np.ndarray | None
    originals: np.ndarray
    official_split: np.ndarray
    positive: str | None = None
    disease: str | None = None
    subgroups: dict[str, np.ndarray] = field(default_factory=dict)
    official_only: bool = False
    annotations: tuple[Annotation | None, ...] = ()
    duplicates: np.ndarray | None = None
    synthetic: bool = False
    roles: dict[str, str] = field(default_factory=dict)
    context: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    every_class: tuple[str, ...] = ()
    breasts: np.ndarray | None = None
    exams: np.ndarray | None = None
    sites: np.ndarray | None = None
    clinical: Features | None = None
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    strata: np.ndarray | None = None
    fold_keys: np.ndarray | None = None
    given_folds: np.ndarray | None = None
    seen: np.ndarray | None = None
    left_out: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def classes(self) -> list[str]:
        return sorted({*self.labels.tolist(), *self.every_class})

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    @property
    def is_original(self) -> np.ndarray:
        return self.originals == np.arange(len(self))

    @property
    def level(self) -> str:
        """The largest of "patient", "exam", "breast" and "image" within which no labels differ."""
        rows, classes = self.is_original, running_numbers(self.labels)
        for name, units in (
            ("patient", self.patients),
            ("exam", self.exams),
            ("breast", self.breasts),
        ):
            if units is not None:
                counts = pd.Series(classes[rows]).groupby(units[rows]).nunique()
                if len(counts) < rows.sum() and counts.max() == 1:
                    return name
        return "image"

    def column(self, name: str, key: str = "--column") -> np.ndarray:
        """Each sample's text in a column of its table, whatever the name's case and spacing."""
        sheet = Sheet(self.name, self.cells, has_header=True)
        return sheet.cells[sheet.find(name, key)].fillna("").to_numpy(object)

    def rows(self, rows: np.ndarray) -> "Dataset":
        """These samples, each as an original."""
        columns: dict[str, Any] = {
            key: own[rows] for key, own in vars(self).items() if isinstance(own, np.ndarray)
        }
        columns["originals"] = np.arange(len(rows))
        return replace(
            self,
            **columns,
            inputs=self.inputs.rows(rows),
            subgroups={name: values[rows] for name, values in self.subgroups.items()},
            context={name: values[rows] for name, values in self.context.items()},
            measures={name: values[rows] for name, values in self.measures.items()},
            clinical=None if self.clinical is None else self.clinical.rows(rows),
            cells=self.cells.reindex(rows).reset_index(drop=True),
            annotations=self.annotations and tuple(self.annotations[row] for row in rows),
        )

    def lesions(self) -> np.ndarray:
        """Each sample's `Lesions`, or None where the data marks none. For training only."""
        lesions = np.full(len(self), None, object)
        for row, annotation in enumerate(self.annotations):
            if annotation:
                info = self.inputs.infos[row]
                lesions[row] = Lesions(annotation, info.height, info.width)
        return lesions

    def summary(self) -> dict[str, Any]:
        """The `data` block of metrics.json and audit.json."""
        return {
            "name": self.name,
            "samples": len(self),
            "groups": self.group_count,
            "grouped_by": self.grouped_by,
            "classes": {name: int((self.labels == name).sum()) for name in self.classes},
            "positive": self.positive,
            "synthetic": self.synthetic,
            "patients": None if self.patients is None else len(np.unique(self.patients)),
            "training_only": int((~self.is_original).sum()),
            "level": self.level,
            "left_out": self.left_out,
            "roles": self.roles,
            "notes": list(self.notes),
        }

    def fingerprint(self, with_lesions: bool = False) -> str:
        """A digest of all that a run's results depend on, wherever the files lie.

        Args:
            with_lesions: whether the annotations count, which takes reading every mask.
        """
        columns = [self.ids, self.labels, self.groups, self.originals, self.official_split]
        content = [self.inputs.digest(), self.positive, *(column.tolist() for column in columns)]
        content += [] if self.clinical is None else [self.clinical.digest()]
        content += [] if self.given_folds is None else [self.given_folds.tolist()]
        if with_lesions:
            marks = [own or Annotation() for own in self.annotations]
            masks = survey([mask for own in marks for mask in own.masks + own.maybe_masks])
            content += [[(own.circles, len(own.masks + own.maybe_masks)) for own in marks]]
            content += [own.boxes for own in marks if own.boxes]
            content += [info.digest for info in require_readable(masks)]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def running_numbers(keys: object) -> np.ndarray:
    """Number distinct keys from 0 in order of appearance, which hides what they were."""
    return pd.factorize(pd.Series(keys))[0]


def merge_groupings(*groupings: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps together whatever any of `groupings` does."""
    count = len(groupings[0])
    firsts = []
    for grouping in groupings:
        _, first, member_of = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[member_of])
    rows = np.tile(np.arange(count), len(groupings))
    links = coo_array((np.ones(len(rows)), (rows, np.concatenate(firsts))), shape=(count, count))
    return running_numbers(connected_components(links, directed=False)[1])
