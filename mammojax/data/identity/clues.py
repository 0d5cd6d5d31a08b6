"""A clue: a column, a part of a path or a DICOM tag whose shared values may mean one patient."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from mammojax.data.spelling import identity_key

# Names are hints, which spare a small data set the need for evidence. No key depends on them.
PATIENT_WORDS = (
    "patient|patiente|patientin|patienten|paciente|paziente|pacjent|hasta|subject|participant|"
    "person|woman|患者|病人|환자|пациент"
)
STUDY_WORDS = "study|exam|examination|accession|series|visit"
SITE_WORDS = (
    "site|hospital|centre|center|clinic|institution|machine|device|scanner|vendor|manufacturer"
)
MEASURE_WORDS = "age|year|month|stage|grade|birads|density|size"
VIEW_WORDS = frozenset(
    "l r left right lt rt cc mlo ml lm lcc rcc lmlo rmlo mass masses calc calcifications".split()
)

_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:19\d\d|20[0-4]\d)"
DATE = re.compile(
    rf"(?<!\d)(?:{_YEAR}[-_./]{_MONTH}[-_./]{_DAY}|{_DAY}[-_./]{_DAY}[-_./]{_YEAR}"
    rf"|{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))"
    r"(?:[ T_-]?[0-2]\d([-_.:]?)[0-5]\d(?:\1[0-5]\d)?)?(?!\d)"
)
_PLACEHOLDERS = frozenset({"", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none"})
_AGES, _YEARS = (15, 105), (1900, 2040)


class Prior(IntEnum):
    """How much a clue's name and the form of its values say for it."""

    MEASURE = 0
    """An age, a year or a date. Only near-perfect evidence makes it a key."""
    UNLIKELY = 1
    """A key if there is evidence."""
    LIKELY = 2
    """A key if its many values each recur on a few samples."""
    NAMED = 3
    """A key."""


@dataclass(frozen=True, eq=False)
class Clue:
    """
    Attributes:
        codes: for each sample, the place of its value in `values`, or -1 if it has none.
        unit: what a value stands for if this is a key: "patient", "study" or "id".
        place: "folder" or "name" for a part of a path, else "column".
        part_of: the clue whose values these are cut from, unless they are its leading part.
        picked_from: the number of like columns among which this one stood out.
    """

    name: str
    codes: np.ndarray
    values: np.ndarray
    prior: Prior
    unit: str = "patient"
    place: str = "column"
    part_of: str | None = None
    picked_from: int = 1

    @classmethod
    def of(cls, name: str, texts: Iterable[str | None], prior: Prior, unit: str) -> "Clue":
        """From ids as they were typed. A placeholder joins nobody."""
        codes, written = pd.factorize(np.array(list(texts), object))
        keys = [identity_key(text) for text in written]
        again, values = pd.factorize(
            np.array([None if key in _PLACEHOLDERS else key for key in keys] + [None], object)
        )
        return cls(name, again[codes], values, prior, unit).trusted()

    @classmethod
    def of_keys(cls, name: str, keys: Iterable[str | None], unit: str) -> "Clue":
        """From keys that a reader or a header vouches for."""
        codes, values = pd.factorize(np.array(list(keys), object))
        return cls(name, codes, values, Prior.NAMED, unit)

    def trusted(self) -> "Clue":
        """Without a value that behaves like a placeholder: the only one, or on most samples."""
        counts = self.counts
        is_alone = len(counts) == 1 and counts.sum() > 1
        dwarfs = len(counts) > 5 and counts.max() > max(20, counts.sum() / 2)
        return self.without(counts == counts.max()) if is_alone or dwarfs else self

    def without(self, dropped: np.ndarray) -> "Clue":
        """With the samples of the `dropped` values joined to nobody."""
        return replace(self, codes=np.where(np.append(dropped, True)[self.codes], -1, self.codes))

    def rows(self, rows: np.ndarray) -> "Clue":
        return replace(self, codes=self.codes[rows])

    @cached_property
    def present(self) -> np.ndarray:
        return self.codes >= 0

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.present], minlength=len(self.values))

    @cached_property
    def recurring(self) -> float:
        """The share of its samples that have their value in common with another."""
        return float(self.counts[self.counts > 1].sum() / max(1, self.counts.sum()))

    @cached_property
    def grouping(self) -> np.ndarray:
        """As `codes`, but a sample without a value has a number of its own."""
        return np.where(self.present, self.codes, len(self.values) + np.arange(len(self.codes)))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The number in each value, if nothing else varies: `63`, `age 63` or `63 y`."""
        forms = {re.sub(r"\d+", "#", value) for value in self.values[:200]}
        if len(forms) != 1 or forms.pop().count("#") != 1:
            return None
        found = pd.Series(self.values, dtype="str").str.extract(r"([0-9]{1,15})")[0]
        return found.astype(float).fillna(-1).to_numpy()


def looks_measured(numbers: np.ndarray | None) -> bool:
    """Whether these could be adults' ages, or years."""
    if numbers is None or not len(numbers):
        return False
    return any(
        np.mean((low <= numbers) & (numbers <= high)) > 0.98 for low, high in (_AGES, _YEARS)
    )


def effective_count(codes: np.ndarray) -> float:
    """The number of equally large groups in which two samples would meet as often as in these."""
    counts = np.unique(codes, return_counts=True)[1].astype(float)
    return float(counts.sum() ** 2 / max(1, counts @ counts))


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair of codes."""
    return first.astype(np.int64) * (second.max(initial=0) + 2) + second + 1
