"""mini-MIAS (Suckling et al. 1994): whole films, or crops of its lesions."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mammojax.data.images.annotations import Annotation, Circle
from mammojax.data.images.collection import ImageInfo, require_readable, survey, thumbnail
from mammojax.data.images.sources import CropSource, FileSource
from mammojax.data.readers.listing import Entry, Listing, incomplete
from mammojax.data.readers.names import mias_film, original_of, patient_in
from mammojax.data.readers.tree import Tree
from mammojax.data.tables.sheet import decode_text
from mammojax.errors import InputError, listing

# In the pixels of a film 1024 high, as the table's coordinates are.
CROP_SIZE = 160
_FILM_SIZE = 1024
_TABLE_NAME = re.compile(r"(?=.*info|readme).*\.(txt|csv|tsv|md)|readme", re.IGNORECASE)
_ROW = re.compile(
    r"mdb(\d{3})\S* ([fgd]) "
    r"(?:norm\b|(calc|circ|spic|misc|arch|asym) ([bm])\b(?: ([\d.]+) ([\d.]+) ([\d.]+))?)"
)
_CLASSES = ("normal", "benign", "malignant")


class _Finding(NamedTuple):
    """A row of the table. The circle's y counts from the bottom."""

    density: str
    kind: str
    label: str
    circle: Circle | None


Table = dict[int, list[_Finding]]


def read_mias(tree: Tree, crops: bool) -> Listing | None:
    """None unless the images are MIAS films with a table in, or beside, their folder."""
    films = [path for path in tree.images if mias_film(path.stem) is not None]
    if len(films) <= len(tree.images) / 2:
        return None
    if not (tables := _find_tables(tree, films[0].parent)):
        if len({path.parent for path in films}) == 1 and not tree.others:
            raise InputError(
                f"{tree.root}: these MIAS films have no labels. Put Info.txt with them."
            )
        return None
    (table_path, table), *others = tables.items()
    if unlisted := [path.name for path in films if mias_film(path.stem) not in table]:
        raise InputError(f"{table_path}: has no row for {listing(unlisted)}.")

    numbers = {mias_film(path.stem) or 0 for path in films}
    notes = incomplete("MIAS", len(numbers), 322, "films")
    if lone := sum(n == 1 for n in Counter((number + 1) // 2 for number in numbers).values()):
        notes.append(f"{lone} patient(s) have only one of their two films.")
    if strays := len(tree.images) - len(films):
        notes.append(f"{strays} image(s) are not MIAS films, and are left out.")
    for path, other in others:
        shared = sorted(numbers & other.keys())
        if differ := [
            f"mdb{n:03d}" for n in shared if _worst(table[n]).label != _worst(other[n]).label
        ]:
            notes.append(
                f"{path.name} gives {listing(differ)} another class; {table_path.name} is followed."
            )

    entries, findings = [], []
    for path in films:
        findings.append(table[mias_film(path.stem) or 0])
        stem, is_copy = original_of(path.stem)
        entry = Entry(tree.id_of(path), FileSource(path), "", patient_in(path.stem), stem, is_copy)
        entries.append(_described(entry, _worst(findings[-1])))
    results = survey([entry.source for entry in entries])
    if crops:
        return _crops(entries, findings, require_readable(results), notes)
    for row, info in enumerate(results):
        if isinstance(info, ImageInfo) and (located := _located(entries[row], findings[row], info)):
            entries[row] = replace(
                entries[row], annotation=Annotation(tuple(c for _, c in located))
            )
    return Listing("MIAS", entries, notes)


def _find_tables(tree: Tree, folder: Path) -> dict[Path, Table]:
    """Tables by preference: Info.txt first, and the films' own folder before those around it."""
    places = dict.fromkeys(place.resolve() for place in (folder, folder / "..", tree.root))
    paths = [
        p for place in places for p in sorted(place.iterdir()) if _TABLE_NAME.fullmatch(p.name)
    ]
    paths.sort(key=lambda path: path.name.lower() != "info.txt")
    return {path: table for path in paths if path.is_file() and (table := _parse(path))}


def _parse(path: Path) -> Table:
    table = defaultdict(list)
    for number, line in enumerate(decode_text(path).lower().splitlines(), start=1):
        words = " ".join(re.sub(r'[,;"]', " ", line).split())
        # Prose in the README may begin with a film's name too.
        if not re.match(r"mdb\d{3}\S*( \S( |$)|$)", words):
            continue
        if not (row := _ROW.match(words)):
            raise InputError(
                f"{path}: line {number} is no row of the MIAS table: {line.strip()!r}."
            )
        film, density, kind, severity, *place = row.groups()
        label = {None: "normal", "b": "benign", "m": "malignant"}[severity]
        circle = Circle(*map(float, place)) if place[0] else None
        table[int(film)].append(_Finding(density.upper(), (kind or "norm").upper(), label, circle))
    return dict(table)


def _worst(findings: list[_Finding]) -> _Finding:
    return max(findings, key=lambda finding: _CLASSES.index(finding.label))


def _described(entry: Entry, finding: _Finding) -> Entry:
    subgroups = {"density": finding.density, "lesion_type": finding.kind}
    return replace(entry, label=finding.label, subgroups=subgroups)


def _breast(info: ImageInfo) -> np.ndarray:
    """The largest bright object of the thumbnail, once tape and labels are worn away.

    The normal crops are seeded draws from these pixels, so this outline defines the data set. The
    finer `imaging.breast_mask` locates the same lesions, but would move nearly every normal crop.
    """
    bright = (thumbnail(info) > 20).astype(np.uint8)
    _, objects, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    )
    return objects == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if len(stats) > 1 else bright >= 0


def _located(
    entry: Entry, findings: list[_Finding], info: ImageInfo
) -> list[tuple[_Finding, Circle]]:
    """The findings whose centre lies on the breast, with circles in the film's own pixels."""
    if entry.is_copy or not any(finding.circle for finding in findings):
        return []
    breast, scale, located = _breast(info), info.height / _FILM_SIZE, []
    for finding in findings:
        if finding.circle:
            x, y, radius = finding.circle
            place = np.array([_FILM_SIZE - y, x]) * len(breast) / _FILM_SIZE
            if breast[tuple(np.clip(place, 0, np.array(breast.shape) - 1).astype(int))]:
                located.append(
                    (finding, Circle(x * scale, (_FILM_SIZE - y) * scale, radius * scale))
                )
    return located


def _crops(
    films: list[Entry], findings: list[list[_Finding]], infos: list[ImageInfo], notes: list[str]
) -> Listing:
    """A crop of each located lesion, and one of each normal film.

    Lesions near the skin bring background into their crops. Normal crops are drawn to hold as much
    of it, so that it cannot give the class away.
    """
    entries, shares, unlocated = [], [], 0
    for film, of_film, info in zip(films, findings, infos, strict=True):
        located = _located(film, of_film, info)
        unlocated += sum(finding.label != "normal" for finding in of_film) - len(located)
        for number, (finding, (x, y, radius)) in enumerate(located, start=1):
            crop = _crop_at(film, info, x, y)
            shares.append(_breast_share(_breast(info), info, crop))
            annotation = Annotation((Circle(x - crop.left, y - crop.top, radius),))
            entry = replace(film, id=f"{film.id}#{number}", source=crop, family=None)
            entries.append(replace(_described(entry, finding), annotation=annotation))

    for film, info in zip(films, infos, strict=True):
        if film.label == "normal" and not film.is_copy:
            rng, breast = np.random.default_rng(mias_film(film.id)), _breast(info)
            places = (rng.choice(np.argwhere(breast), 200) + 0.5) * info.height / len(breast)
            wanted = rng.choice(shares or [1.0])
            crops = (_crop_at(film, info, x, y) for y, x in places)
            crop = min(crops, key=lambda c: abs(_breast_share(breast, info, c) - wanted))
            entries.append(replace(film, id=f"{film.id}#1", source=crop, family=None))
    if unlocated:
        notes = [
            *notes,
            f"{unlocated} lesion(s) have no place on the breast, so they give no crop.",
        ]
    return Listing("MIAS crops", sorted(entries, key=lambda entry: entry.id), notes)


def _crop_at(film: Entry, info: ImageInfo, x: float, y: float) -> CropSource:
    size = min(info.width, max(1, round(CROP_SIZE * info.height / _FILM_SIZE)))
    top = min(max(round(y - size / 2), 0), info.height - size)
    left = min(max(round(x - size / 2), 0), info.width - size)
    return CropSource(film.source, top, left, size)


def _breast_share(breast: np.ndarray, info: ImageInfo, crop: CropSource) -> float:
    top, left, size = (int(n * len(breast) / info.height) for n in (crop.top, crop.left, crop.size))
    return float(breast[top : top + size + 1, left : left + size + 1].mean())
