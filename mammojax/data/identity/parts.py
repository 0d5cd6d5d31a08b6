"""The parts of paths, and of coded cells such as `bus_0001-l`, as clues.

A key may stand anywhere in a name, and names of one data set differ in length. So each name is cut
up in several ways: into fields counted from either end, into numbers, and by the word before them.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mammojax.data.identity.clues import (
    DATE,
    MEASURE_WORDS,
    PATIENT_WORDS,
    SITE_WORDS,
    STUDY_WORDS,
    VIEW_WORDS,
    Clue,
    Prior,
    combined,
    looks_measured,
)
from mammojax.data.spelling import folded, runs

# A DICOM UID and a UUID are one field each.
_FIELD = re.compile(r"\d+(?:\.\d+){4,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[^\W_]+")
_HASH = re.compile(r"(?=.*\d[a-f])(?=.*[a-f]\d)[\da-f]{8,}|[\da-f.-]{12,}")
_MOST_FIELDS, _MOST_RUNS, _MOST_FOLDERS = 10, 5, 8
_PATIENT, _STUDY = re.compile(f"(?:{PATIENT_WORDS})(?:id)?"), re.compile(STUDY_WORDS)
_NO_KEY = re.compile(f"{MEASURE_WORDS}|{SITE_WORDS}")
_SIDELESS = "without side and view"
_FILLERS = frozenset({"id", "no", "nr"})

# For each way of cutting: its part of each text, or None.
Slots = dict[str, np.ndarray]


def path_slots(paths: Sequence[str]) -> Slots:
    """The parts of relative paths that have no extension."""
    folder_of, folders = pd.factorize(np.array([p.rpartition("/")[0] for p in paths], object))
    levels: list[list[str]] = [folder.split("/") if folder else [] for folder in folders]
    depth = min(_MOST_FOLDERS, max(map(len, levels)))
    places = {f"folder {n + 1}": n for n in range(depth)}
    if len(set(map(len, levels))) > 1:
        places |= {f"folder {n} from the end": -n for n in range(1, depth + 1)}
    slots: Slots = {}
    for name, place in places.items():
        texts = [own[place] if -len(own) <= place < len(own) else "" for own in levels]
        slots |= {key: parts[folder_of] for key, parts in text_slots(name, texts).items()}
    slots |= text_slots("file name", [path.rpartition("/")[2] for path in paths])
    # For a key that is a folder in some paths, and in the file's name in others.
    if len(set(map(len, levels))) > 1:
        numbers = [next((run for run in runs(path) if run.isdecimal()), None) for path in paths]
        slots["path, first number"] = np.array(numbers, object)
    return slots


def text_slots(name: str, texts: Sequence[str]) -> Slots:
    """Under `name` the whole texts, spelled as `identity_key` does, and then their parts."""
    text_of, distinct = pd.factorize(np.array(texts, object))
    cuts = [_cut(text) for text in distinct]
    keys = pd.Series(list(itertools.chain.from_iterable(cuts)), dtype=object)
    shares = keys.value_counts(sort=False) / max(1, len(cuts))
    # Other words stand before a number in a few names only.
    kept = [key for key, share in shares.items() if share >= 0.1 or _PATIENT.search(key)]
    table = {key: np.array([cut.get(key) for cut in cuts], object) for key in kept}
    return {f"{name}{key}": parts[text_of] for key, parts in table.items()}


def _cut(text: str) -> dict[str, str]:
    fields = _FIELD.findall(folded(text))
    pieces = [
        [field.lstrip("0") or "0"] if field.isalpha() or field.isdecimal() else runs(field)
        for field in fields
    ]
    spelled = [" ".join(own) for own in pieces]
    cut = {"": " ".join(spelled)} if fields else {}
    numbers, word = [], None
    for place, (field, own) in enumerate(zip(fields[:_MOST_FIELDS], pieces, strict=False), start=1):
        if len(fields) > 1:
            cut[f", part {place}"] = spelled[place - 1]
        if len(own) > _MOST_RUNS or (len(field) >= 8 and _HASH.fullmatch(field)):
            word = None
            continue
        for number, run in enumerate(own, start=1):
            if len(own) > 1:
                cut[f", part {place}.{number}"] = run
            if run.isdecimal():
                numbers.append(run)
                if word:
                    cut.setdefault(f", after '{word}'", run)
                word = None
            elif run not in _FILLERS:
                word = run if number == 1 else None
    for place in range(1, min(len(fields), 5)):
        cut[f", part {place} from the end"] = spelled[-place]
    for place, run in enumerate(numbers[:3], start=1):
        cut[f", number {place}"] = run
    if numbers:
        cut[", last number"] = numbers[-1]
    if len(rest := [r for own in pieces for r in own if r not in VIEW_WORDS]) and len(pieces) > 1:
        cut[f", {_SIDELESS}"] = " ".join(rest)
    return cut


def path_clues(paths: Sequence[str]) -> list[Clue]:
    sample = list(paths[:: max(1, len(paths) // 100)])
    dated = _in_dates(path_slots(sample), path_slots([_undated(path) for path in sample]))
    return _clues(path_slots(paths), dated, is_path=True)


def cell_clues(name: str, cells: Sequence[str]) -> list[Clue]:
    """The parts of a column's cells. The cells as a whole are not among them."""
    sample = list(cells[:: max(1, len(cells) // 100)])
    dated = _in_dates(text_slots(name, sample), text_slots(name, [_undated(c) for c in sample]))
    return [clue for clue in _clues(text_slots(name, cells), dated, False) if clue.name != name]


def _undated(text: str) -> str:
    return DATE.sub(lambda date: re.sub(r"\d", "0", date[0]), text)


def _in_dates(slots: Slots, undated: Slots) -> set[str]:
    """The parts in which nothing varies but a date."""
    return {
        name
        for name, parts in undated.items()
        if name in slots and np.mean(parts != slots[name]) >= 0.9 and _is_constant(parts)
    }


def _is_constant(parts: np.ndarray) -> bool:
    return pd.Series(parts).value_counts(normalize=True).max() >= 0.9


def _clues(slots: Slots, dated: set[str], is_path: bool) -> list[Clue]:
    clues: list[Clue] = []
    firsts: dict[tuple, int] = {}
    wholes = _wholes(slots)
    for name, parts in slots.items():
        whole, _, way = (name, "", "") if name in wholes else name.rpartition(", ")
        # A file's name is a key only by its parts, since a side or a view is often among them.
        if whole == "file name" and way in ("", _SIDELESS) and f"{whole}, part 1" in slots:
            continue
        place = "column" if not is_path else "folder" if whole.startswith("folder") else "name"
        is_leading = way in ("", _SIDELESS) or (way == "part 1" and not is_path)
        codes, values = pd.factorize(parts)
        clue = Clue(name, codes, values, Prior.LIKELY, "patient", place)
        clue = _hinted(replace(clue, part_of=None if is_leading else whole), way, name in dated)
        # Where names differ in form, a frequent word may stand in the place of others' key.
        frequent = np.flatnonzero(clue.counts > len(parts) / 5)
        if len(values) > 12 and (words := [own for own in frequent if values[own].isalpha()]):
            clue = clue.without(np.isin(np.arange(len(values)), words))
        # The same part, counted another way.
        at = firsts.setdefault((codes.tobytes(), *map(_core, values[:20])), len(clues))
        if at == len(clues):
            clues.append(clue)
        elif Prior.NAMED in (clue.prior, clues[at].prior):
            clues[at] = replace(clues[at], prior=Prior.NAMED)
        elif clue.prior < clues[at].prior or clue.unit == "study":
            clues[at] = replace(clues[at], prior=clue.prior, unit=clue.unit)
    return clues + list(_neighbours(clues)) + [c for own in clues for c in _shortened(own)]


def _core(value: str) -> str:
    """Its digits, if it has any: `case 7` and `7` are one part."""
    return re.sub(r"\D", "", value) or value


def _wholes(slots: Slots) -> set[str]:
    return {name for name in slots if not any(name.startswith(f"{own}, ") for own in slots)}


def _hinted(clue: Clue, way: str, is_dated: bool) -> Clue:
    word = way.removeprefix("after '").removesuffix("'") if way.startswith("after") else ""
    if _PATIENT.fullmatch(word):
        return replace(clue, prior=Prior.NAMED)
    if _STUDY.fullmatch(word):
        return replace(clue, unit="study")
    numbers = clue.numbers if len(clue.values) <= 300 else None
    is_measure = numbers is not None and looks_measured(numbers[clue.codes[clue.present]])
    if is_dated or is_measure or _NO_KEY.fullmatch(word):
        return replace(clue, prior=Prior.MEASURE)
    return clue


def _neighbours(clues: list[Clue]) -> Iterator[Clue]:
    """Keys of two parts that each say little alone, as `B_7` or `2020_07`. Neither is a class."""
    fields = [c for c in clues if re.search(r"(part [\d.]+|^folder \d)$", c.name) and c.recurring]
    for first, second in itertools.pairwise(c for c in fields if len(c.values) > 3):
        both = np.where(first.present & second.present, combined(first.codes, second.codes), np.nan)
        codes, values = pd.factorize(both)
        name, blank = f"{first.name} with {second.name}", np.full(len(values), "", object)
        yield Clue(name, codes, blank, Prior.UNLIKELY, place=second.place)


def _shortened(clue: Clue) -> Iterator[Clue]:
    """Keys with a view's digits run on, as `123401` and `123402`: the endings are too few."""
    if clue.recurring or len(clue.values) < 20 or clue.numbers is None:
        return
    for digits in (2, 1):
        stems, endings = np.divmod(clue.numbers.astype(np.int64), 10**digits)
        if 1 < len(np.unique(endings)) <= (8 if digits == 2 else 6):
            codes, values = pd.factorize(stems)
            codes, name = np.append(codes, -1)[clue.codes], f"{clue.name}, leading digits"
            yield replace(clue, name=name, codes=codes, values=values.astype(str), part_of=None)
            return
