"""Which clues are keys. All keys merge into one grouping, and none replaces another.

A key has many values, each on a few samples. The best clue is taken first, and each later one is
judged by the samples that it would newly join: so a patient's age, which is the same on all her
samples, gets no credit for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mammojax.data.dataset import merge_groupings, running_numbers
from mammojax.data.identity.clues import VIEW_WORDS, Clue, Prior, combined, effective_count
from mammojax.data.identity.evidence import Evidence, Looks

_MANY = 10
# Without evidence, a clue may join this many of the groups found so far, as a patient her exams.
_MOST_JOINED = 4
# A clue with less of its samples recurring may owe that to chance.
_RECURRING = 0.3
# Among more clues than this, only the promising ones are compared with every other.
_MOST_PAIRED = 100
_FEW_SAMPLES = 8


@dataclass
class Identity:
    """
    Attributes:
        groups: running numbers, shared by the samples that any key joins.
        keys: the clues behind them, each with what it stands for: "patient", "study" or "id".
        rivals: two clues that cross each other, where nothing says which one is the patient.
    """

    groups: np.ndarray
    keys: dict[Clue, str] = field(default_factory=dict)
    rivals: tuple[str, str] | None = None

    def add(self, clue: Clue, unit: str) -> None:
        self.groups = merge_groupings(self.groups, clue.grouping)
        self.keys[clue] = unit

    def of(self, *units: str) -> list[Clue]:
        return [clue for clue, unit in self.keys.items() if unit in units]

    def covered(self, *units: str) -> np.ndarray:
        """Whether each sample has a value of such a key."""
        return np.any([np.zeros(len(self.groups)), *(c.present for c in self.of(*units))], axis=0)

    @property
    def patients(self) -> np.ndarray | None:
        if not self.of("patient"):
            return None
        return merge_groupings(*(clue.grouping for clue in self.of("patient", "study")))

    @property
    def roles(self) -> dict[str, str]:
        return {clue.name: "group" if unit == "id" else unit for clue, unit in self.keys.items()}


def find_keys(
    clues: Sequence[Clue],
    labels: np.ndarray,
    looks: Looks,
    subsets: np.ndarray,
    guess_folders: bool = True,
) -> Identity:
    """
    Args:
        subsets: each sample's set in an official split, on which numbering may start again.
        guess_folders: whether a few folders inside the classes are patients, for want of a key.
    """
    classes, alone = running_numbers(labels), np.arange(len(labels))
    evidence, found = Evidence(classes, looks), Identity(alone)
    for clue in clues:
        if clue.prior == Prior.NAMED and clue.present.any():
            found.add(clue, clue.unit)
    is_named = found.covered("patient").mean() > 0.5

    open_clues = [c for c in clues if c.prior < Prior.NAMED and _is_open(c, classes)]
    strengths = {c: evidence.strength(c, alone) for c in open_clues if _could_be_key(c)}
    fallbacks = [c for c in open_clues if c not in strengths and _is_fallback(c, classes)]
    fallbacks = sorted(fallbacks, key=lambda c: -len(c.values)) * (guess_folders and not is_named)
    restarts = [classes, combined(classes, running_numbers(subsets))]
    contenders = [
        clue
        for clue, strength in strengths.items()
        if strength
        or not (
            any(_counts_within(clue, context) for context in restarts)
            or any(_crosses(clue, other) for other in fallbacks)
        )
    ]

    contexts = contenders
    if len(contenders) > _MOST_PAIRED:
        contexts = [own for own in contenders if strengths[own] or own.prior >= Prior.LIKELY]

    def is_counter(clue: Clue) -> bool:
        others = (own for own in contexts if own is not clue and own.recurring >= _RECURRING)
        return not strengths[clue] and any(_counts_within(clue, own.grouping) for own in others)

    def rank(clue: Clue) -> tuple:
        size = effective_count(clue.codes[clue.present])
        is_chance = clue.recurring < _RECURRING and not strengths[clue]
        merit = is_chance, -clue.prior, -round(strengths[clue], 1), is_counter(clue), -size
        # Of equal clues, a whole column says best what they are.
        return *merit, clue.place != "column", len(clue.name)

    for clue in sorted(contenders, key=rank):
        if unit := _verdict(clue, strengths[clue], found, evidence, is_named):
            found.add(clue, unit)
        elif not is_named and (rival := _rival(clue, found, strengths)):
            found.rivals = rival.name, clue.name
    for clue in fallbacks:
        is_numbered = clue.place == "folder" and clue.numbers is not None
        if not found.of("patient", "study") or (is_numbered and _is_confined(clue, classes)):
            found.add(clue, clue.unit)
    for clue in (own for own in clues if own.place == "folder" and own.part_of is None):
        is_single = clue.prior == Prior.LIKELY and clue.present.all() and not clue.recurring
        if is_single and len(clue.values) > classes.max() + 1 and not found.keys:
            found.add(clue, clue.unit)  # A folder for each patient, with one image in it.
    return found


def _verdict(
    clue: Clue, strength: float, found: Identity, evidence: Evidence, is_named: bool
) -> str | None:
    """What `clue` stands for, if it is a key beside those `found`."""
    rows = clue.present
    before, after = (
        effective_count(groups[rows])
        for groups in (found.groups, merge_groupings(found.groups, clue.grouping))
    )
    is_likely = clue.prior == Prior.LIKELY
    if after == before:
        return None
    if not _are_many(after, before):
        return None
    keyed = [own.present for own in found.of("patient", "study") if own.recurring >= _RECURRING]
    is_first = not keyed or np.any(keyed, axis=0)[rows].mean() < 0.5
    if strength and is_first:
        return clue.unit if clue.recurring >= _RECURRING else "id"
    is_slight = before / after <= (_MOST_JOINED if after >= _MANY else 2)
    if is_first and not is_named:
        if is_likely:
            return clue.unit if clue.recurring >= _RECURRING else "id"
        return clue.unit if clue.place != "column" and _is_even(clue) else None
    is_small = is_slight or (is_likely and after >= max(_MANY, np.sqrt(before) / 2))
    if is_small and evidence.strength(clue, found.groups):
        return clue.unit
    is_piece = any(own.name == clue.part_of for own in found.keys)
    recurs = (clue.recurring >= _RECURRING and rows.mean() > 0.5) or clue.place == "column"
    if not (is_likely and is_slight and recurs) or is_piece:
        return None
    return "id" if found.of("patient") else clue.unit


def _rival(clue: Clue, found: Identity, strengths: dict[Clue, float]) -> Clue | None:
    """The key that has no better claim to be the patient than `clue`, which cuts across it."""
    own = clue.codes[clue.present]
    if clue.prior < Prior.LIKELY or clue.recurring < 0.5 or effective_count(own) < _MANY:
        return None
    for key in found.of("patient")[:1]:
        is_counter = _counts_within(clue, key.grouping) and not _counts_within(key, clue.grouping)
        is_better = strengths.get(key, 1) > strengths[clue]
        if not (is_counter or is_better) and _crosses(clue, key) and _crosses(key, clue):
            return key
    return None


def _is_open(clue: Clue, classes: np.ndarray) -> bool:
    """Whether a clue joins some samples, and is neither the class nor the view."""
    if not clue.recurring or (count := np.count_nonzero(clue.counts)) < 2:
        return False
    is_class = count == classes.max() + 1 and np.array_equal(running_numbers(clue.codes), classes)
    return not (is_class or VIEW_WORDS.issuperset(clue.values))


def _are_many(groups: float, samples: float) -> bool:
    return groups >= _MANY or groups**2 > max(samples, 4)


def _could_be_key(clue: Clue) -> bool:
    count, samples = effective_count(clue.codes[clue.present]), clue.present.sum()
    if clue.prior < Prior.LIKELY:
        return count >= max(_MANY - 1, samples / 50)
    return _are_many(count, samples)


def _is_even(clue: Clue) -> bool:
    """Whether a run of numbers is given out far more evenly than ages or years would fall."""
    counts = clue.counts[clue.counts > 0]
    return bool(
        clue.numbers is not None and counts.min() > 1 and counts.var() < 0.3 * counts.mean()
    )


def _is_confined(clue: Clue, classes: np.ndarray) -> bool:
    """Whether each class has several values of its own, as it would have patients."""
    table = pd.crosstab(clue.codes[clue.present], classes[clue.present]).to_numpy() > 0
    own = table[table.sum(axis=1) == 1]
    return bool(len(own) >= 0.75 * len(table) and (own.sum(axis=0) > 1).sum() > 1)


def _is_fallback(clue: Clue, classes: np.ndarray) -> bool:
    """A few patients, with nothing but their place to tell them from a few sites."""
    if clue.prior < Prior.LIKELY or clue.place == "column" or clue.present.mean() < 0.5:
        return False
    is_small = clue.present.sum() <= _FEW_SAMPLES * np.count_nonzero(clue.counts)
    is_folder = clue.place == "folder" and clue.part_of is None
    return _is_confined(clue, classes) or (is_folder and is_small)


def _crosses(clue: Clue, other: Clue) -> bool:
    """Whether most samples that share a value of `clue` differ in `other`."""
    rows = clue.present & other.present
    own, both = clue.codes[rows], combined(clue.codes[rows], other.codes[rows])
    return rows.sum() - len(np.unique(both)) < (rows.sum() - len(np.unique(own))) / 2


def _counts_within(clue: Clue, context: np.ndarray) -> bool:
    """Whether `clue` numbers the samples of each group of `context` from 0 or 1 on."""
    if clue.numbers is None or clue.place == "folder":
        return False
    groups, numbers = context[clue.present], clue.numbers[clue.codes[clue.present]]
    order = np.lexsort((numbers, groups))
    groups, numbers = groups[order], numbers[order]
    is_last = np.append(groups[1:] != groups[:-1], True)
    repeats = np.count_nonzero(~is_last[:-1] & (numbers[1:] == numbers[:-1]))
    sizes = np.diff(np.flatnonzero(is_last), prepend=-1)
    in_runs = sizes[numbers[is_last] <= 1.5 * sizes].sum()
    return bool(repeats < 0.02 * len(numbers) and in_runs > 0.9 * len(numbers))
