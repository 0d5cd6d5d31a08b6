"""Image, breast, exam, patient and site: from columns, the parts of paths and DICOM tags."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data.dataset import running_numbers
from mammojax.data.identity.clues import DATE, Clue, Prior, combined
from mammojax.data.identity.keys import Identity
from mammojax.data.spelling import column_key, identity_key

_LEFT = "l lt left links linke gauche izquierda izq esquerda sinistra sx lewa sol lcc lmlo lml 左"
_RIGHT = "r rt right rechts rechte droite derecha der direita destra dx prawa sag rcc rmlo rml 右"
_SIDES = {**dict.fromkeys(_LEFT.split(), 0), **dict.fromkeys(_RIGHT.split(), 1)}
_SIDE_COLUMN = re.compile(r"\b(side|laterality|seite|lado|lato|côté)\b")
_EXAM_DATE = re.compile(r"(study|exam|examination|scan|acquisition|visit|screening|image)? ?date")


def side_in(name: str) -> str:
    """The side that a path names, as `1234_LEFT_CC` and `1234/rmlo.png` do; else ""."""
    found = {_SIDES[word] for word in identity_key(name).split() if word in _SIDES}
    return "lr"[found.pop()] if len(found) == 1 else ""


def hierarchy(
    identity: Identity,
    clues: Sequence[Clue],
    cells: pd.DataFrame,
    other_sides: Iterable[Sequence[str]] = (),
    paths: Sequence[str] = (),
) -> dict[str, Any]:
    """`Dataset`'s `patients`, `exams` and `breasts`.

    Args:
        other_sides: what each source but the table says of each sample's side, the best first.
    """
    patients, exams = identity.patients, _exams(identity, clues, cells, paths)
    owners, breasts = patients if exams is None else exams, None
    if owners is not None and (sides := _sides(cells, other_sides)) is not None:
        # A sample of an unknown side stands alone.
        pairs = np.where(sides < 0, -1 - np.arange(len(sides)), 2 * owners + sides)
        breasts = running_numbers(pairs)
    return {"patients": patients, "exams": exams, "breasts": breasts}


def _exams(
    identity: Identity, clues: Sequence[Clue], cells: pd.DataFrame, paths: Sequence[str]
) -> np.ndarray | None:
    patients = identity.patients
    if patients is None:
        keys = [clue.grouping for clue in identity.of("study")]
        return running_numbers(min(keys, key=lambda own: len(np.unique(own)))) if keys else None
    # A column `study_id` with a few values names trials.
    studies = [
        clue.grouping
        for clue in clues
        if clue.unit == "study"
        and "series" not in clue.name.lower()
        and np.count_nonzero(clue.counts) > (patients.max() + 1) / 2
    ]
    dates = [cells[name] for name in cells if _EXAM_DATE.fullmatch(column_key(name))]
    if paths and DATE.search(paths[0]):
        dates.append([(date := DATE.search(path)) and date[0] for path in paths])
    # The day, without the time.
    days = [
        running_numbers([re.split(r"[ T]", str(date))[0][:10] for date in own]) for own in dates
    ]
    found = [running_numbers(combined(patients, own)) for own in (*studies, *days)]
    # A date that is the same on all of a woman's samples tells of no exam.
    found = found[: len(studies)] or [own for own in found if own.max() > patients.max()]
    return min(found, key=np.max, default=None)


def _sides(cells: pd.DataFrame, others: Iterable[Sequence[str]]) -> np.ndarray | None:
    """0, 1, or -1 where unknown."""
    head = cells.head(50).to_numpy(object).T
    columns = [
        name
        for name, own in zip(cells, head, strict=True)
        if _SIDE_COLUMN.search(column_key(name)) or any(cell.lower() in _SIDES for cell in own[:9])
    ]
    for name, given in [*((own, cells[own]) for own in columns), *(("", own) for own in others)]:
        codes, values = pd.factorize(np.array(given, object))
        keys = [identity_key(value) for value in values]
        sides = np.array([_SIDES.get(key, -1) for key in keys] + [-1])[codes]
        if np.mean(sides >= 0) >= 0.5 and {0, 1} <= set(sides.tolist()):
            return sides
        # In any other words or codes, if the heading says what they are.
        if _SIDE_COLUMN.search(column_key(name)) and len(known := sorted({*keys} - {""})) == 2:
            return np.array([known.index(key) if key else -1 for key in keys])[codes]
    return None


def fold_keys(identity: Identity, names: Sequence[str]) -> np.ndarray:
    """A hash for each sample of its patient's id, or else of its own name.

    Only the id's digits count where it has any, so a file name and a table's cell can agree.
    """
    keys = np.array(names, object)
    by_unit = (identity.of(unit) for unit in ("id", "study", "patient"))
    for clue in (own for clues in by_unit for own in sorted(clues, key=_preference)):
        keys = np.where(clue.present, np.append(clue.values, "")[clue.codes], keys)
    codes, values = pd.factorize(keys)
    spelled = (identity_key(str(value)) for value in values)
    cores = (key if key.count(" ") > 1 else re.sub(r"\D", "", key) or key for key in spelled)
    digests = b"".join(hashlib.blake2b(core.encode(), digest_size=8).digest() for core in cores)
    return np.frombuffer(digests, "<u8")[codes]


def _preference(clue: Clue) -> tuple:
    """The last is the best: a key that other files could spell too, and the coarsest."""
    is_readable = clue.prior > Prior.UNLIKELY or bool(clue.values[0])
    return is_readable and not clue.name.startswith("DICOM"), -len(clue.values)
