"""A sheet's columns with their roles, and what is left of them once the keys are known."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mammojax.data.classes import class_names
from mammojax.data.identity.clues import (
    Clue,
)
from mammojax.data.identity.keys import Identity
from mammojax.data.problems import Problems
from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables import headings
from mammojax.data.tables.features import MAX_CATEGORIES
from mammojax.data.tables.headings import is_site
from mammojax.data.tables.labels import named
from mammojax.data.tables.numbers import Numbers
from mammojax.data.tables.sheet import MISSING, Sheet, is_missing
from mammojax.errors import listing

_MOST_SITES, _MOST_MEASURES = 100, 6


@dataclass
class Columns:
    """
    Attributes:
        roles: of the columns that are settled. The others can be features or subgroups.
        numbers: of the columns that mostly hold numbers.
        subsets: "train", "test" or "" for each row.
    """

    sheet: Sheet
    numbers: Numbers
    subsets: np.ndarray
    roles: dict[str, str]
    clues: list[Clue] = field(default_factory=list)

    @property
    def rest(self) -> list[str]:
        return [name for name in self.sheet.cells if name not in self.roles]

    def rows(self, rows: np.ndarray) -> "Columns":
        return Columns(
            replace(self.sheet, cells=self.sheet.cells.iloc[rows]),
            self.numbers._replace(values=self.numbers.values.iloc[rows]),
            self.subsets[rows],
            dict(self.roles),
            [clue.rows(rows) for clue in self.clues],
        )

    def codes(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The place of each row's value among the column's values, or -1; and those values."""
        if name in self.numbers.values:
            return pd.factorize(self.numbers.of(name))
        written, texts = pd.factorize(self.sheet.cells[name])
        keys = [None if text.lower() in MISSING else value_key(text) for text in texts]
        codes, values = pd.factorize(np.array(keys, object))
        return codes[written], values

    def settle(self, identity: Identity, problems: Problems) -> None:
        """Take the keys out of the rest, with the text that singles out persons or rows."""
        for name, role in identity.roles.items():
            if self.roles.get(name) not in ("ignored", "feature") and name in self.sheet.cells:
                self.roles[name] = role
        for name in (name for name in self.rest if name not in self.numbers.values):
            if _singles_out(self.codes(name)[0], identity.groups):
                self.roles[name] = "free text"
        unkeyed = ~identity.covered("patient", "study")
        for clue in identity.of("patient"):
            if clue.name in self.sheet.cells and self.roles.get(clue.name) == "patient":
                cells = self.sheet.cells[clue.name]
                if len(lines := cells.index[unkeyed & is_missing(cells) & (cells.index > 0)]):
                    problems.add(
                        f"column {clue.name!r} has no value on line {listing(lines)}. Fill it in "
                        "or, if each such row is a patient of its own, ignore the column: it "
                        "still groups the others.",
                        ignore=clue.name,
                    )

    def take_subgroups(self) -> dict[str, np.ndarray]:
        """Make subgroups of the columns with a few values that describe images, once settled."""
        subgroups = {}
        for name in self.sheet.cells:
            is_open = self.roles.get(name) in (None, "site or device")
            if is_open and 0 < len(self.codes(name)[1]) <= MAX_CATEGORIES:
                cells = self.sheet.cells[name]
                key = column_key(name).replace(" ", "_")
                subgroups[key] = class_names(cells.mask(is_missing(cells), "").tolist())
                self.roles.setdefault(name, "site or device" if is_site(name) else "subgroup")
        return subgroups

    def sites(self, problems: Problems) -> np.ndarray | None:
        """From `data.site`, or else from a column that is called so and has a few values."""
        names = [name for name, role in self.roles.items() if role == "site"]
        for name in names or named(self.sheet, headings.SITE_ALONE):
            cells = self.sheet.cells[name]
            if (is_gap := is_missing(cells)).any() and names:
                problems.add(
                    f"column {name!r} has no value on line {listing(cells.index[is_gap])}."
                )
            sites = class_names(cells.mask(is_gap, "not given").tolist())
            if names or 1 < len(set(sites)) <= min(_MOST_SITES, len(sites) / 5):
                return sites
        return None

    def measures(self, only_ages: bool) -> dict[str, np.ndarray]:
        """The numeric columns with too many values to be subgroups."""
        free = (n for n in self.numbers.values if self.roles.get(n) in (None, "feature"))
        names = sorted(free, key=lambda name: not headings.AGE.search(column_key(name)))[
            :_MOST_MEASURES
        ]
        return {
            column_key(name).replace(" ", "_"): self.numbers.values[name].to_numpy()
            for name in names
            if headings.AGE.search(column_key(name))
            or not (only_ages or self.numbers.values[name].nunique() <= MAX_CATEGORIES)
        }

    def context(self) -> dict[str, np.ndarray]:
        """The codes of the columns that tell where and how an image was taken."""
        return {
            name: self.codes(name)[0]
            for name, role in self.roles.items()
            if role in ("site", "site or device")
            or (role == "subgroup" and headings.MARKS.search(column_key(name)))
        }


def _singles_out(codes: np.ndarray, groups: np.ndarray) -> bool:
    """Whether most values belong to a group or two, as names and remarks do, and categories not."""
    width = groups.max() + 1
    pairs = pd.unique((codes * width + groups)[codes >= 0])
    holders = np.bincount(pairs // width)
    is_large = np.count_nonzero(holders) >= 6 or groups.max() >= 20
    return bool(is_large and holders[holders < 3].sum() > holders.sum() / 2)
