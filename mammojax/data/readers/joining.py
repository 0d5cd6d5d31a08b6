"""Which rows of a table describe which images."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mammojax.data.identity.hierarchy import side_in
from mammojax.data.identity.parts import path_slots
from mammojax.data.images.dicom import join_keys
from mammojax.data.problems import refusal
from mammojax.data.spelling import cell_key, identity_key, without_suffix
from mammojax.data.tables.headings import is_named_id
from mammojax.data.tables.sheet import Sheet, is_missing
from mammojax.errors import listing

_WHOLE_NAME = "file name"
_DICOM, _LONG_ID = "DICOM", 4
_ROW_NUMBER = re.compile(r"(?i)index|idx|row|unnamed|n[or]\b|num|#")
_SAMPLED, _MOST_SIDE_WORDS = 200, 8
# A key names this many images at least, and a row or a few for each.
_FEWEST_KEYS, _MOST_ROWS_OF_A_KEY = 5, 50


class Join(NamedTuple):
    """
    Attributes:
        pairs: `image` and `row` places. An image may have several rows, and a row several images.
        by_file: whether `column` names whole files.
        is_shared: whether the key of a pair's image is also that of another.
    """

    column: str
    pairs: pd.DataFrame
    by_file: bool
    is_shared: bool


@dataclass
class Names:
    """The paths of some images, relative to one folder, as keys that a cell could hold.

    Attributes:
        dicoms: the files, by place, whose headers hold further keys.
    """

    ids: Sequence[str]
    dicoms: Mapping[int, Path] = field(default_factory=dict)
    _counts: dict[str, pd.Series] = field(default_factory=dict)

    @cached_property
    def stems(self) -> np.ndarray:
        return np.array([cell_key(own) for own in self.ids], object)

    @cached_property
    def slots(self) -> dict[str, np.ndarray]:
        slots = path_slots([without_suffix(own) for own in self.ids])
        # A key of several parts, such as a patient and a side.
        for count in range(2, 5):
            starts = [" ".join(stem.split(" ", count)[:count]) for stem in self.stems]
            slots[f"file name, first {count} runs"] = np.array(starts, object)
        headers = pd.DataFrame(map(join_keys, self.dicoms.values()), list(self.dicoms))
        for tag, values in headers.reindex(range(len(self.ids))).fillna("").items():
            slots[f"{_DICOM} {tag}"] = np.array(
                [identity_key(own) or None for own in values], object
            )
        return slots | {_WHOLE_NAME: self.stems}

    def counts(self, slot: str) -> pd.Series:
        """How often each value occurs in a slot."""
        if slot not in self._counts:
            parts = self.stems if slot == _WHOLE_NAME else self.slots[slot]
            self._counts[slot] = pd.Series(parts, dtype=object).value_counts()
        return self._counts[slot]

    def files(self, cells: Sequence[str], home: str = "") -> pd.DataFrame:
        """The `image` that each `row` names, whatever its slashes, case, folder or extension.

        Args:
            home: the folder that the cells are relative to, if they fit there.
        """
        pairs = _paired(self.stems, np.array([cell_key(cell) or None for cell in cells], object))
        written = [_written(cell) for cell in cells]
        on_disk = [f"/{own.casefold()}" for own in self.ids]
        home = f"/{home.casefold()}".rstrip("/")

        def fit(image: int, row: int) -> int:
            ours, theirs = on_disk[image], written[row]
            if ours == home + theirs:
                return 4
            bare, their_bare = without_suffix(ours), without_suffix(theirs)
            # What is left of the path may be shorter or longer than the one on disk.
            if bare.endswith(their_bare) or their_bare.endswith(bare):
                return 2 + ours.endswith(theirs)
            same_folder = ours.rpartition("/")[0].endswith(theirs.rpartition("/")[0])
            return int(same_folder)

        fits = pd.Series(map(fit, pairs["image"].tolist(), pairs["row"].tolist()), pairs.index, int)
        # Where no folder agrees, the files have been moved.
        is_best = (fits == fits.groupby(pairs["row"]).transform("max")) & (fits >= fits.any())
        return pairs[is_best]


def names_files(cells: pd.Series) -> bool:
    """Whether the cells end in an image's extension."""
    sample = cells.iloc[:: max(1, len(cells) // _SAMPLED)]
    return any(without_suffix(cell) != cell for cell in sample.tolist())


def join(
    sheet: Sheet, columns: Sequence[str], names: Names, home: str = "", by_breast: bool = False
) -> Join | None:
    """On whichever of `columns` matches the most file names, their parts, folders or DICOM ids.

    Args:
        by_breast: whether even a patient's only row is kept from the images of her other breast.
    """
    scores: dict[tuple[str, int, str], tuple[float, np.ndarray]] = {}
    for column in sorted(columns, key=lambda name: not names_files(sheet.cells[name])):
        if any(score >= 4 * len(names.ids) for score, _ in scores.values()):
            break  # Every file is named.
        for form, keys in enumerate(_column_keys(sheet.cells[column])):
            counts = pd.Series(keys, dtype=object).value_counts()
            is_file = names_files(sheet.cells[column])
            is_plain = is_file and counts.index.isin(names.stems).any()
            for slot in [_WHOLE_NAME] if is_plain else names.slots:
                in_names = names.counts(slot)
                # A header's long id is no chance match, even that of a single patient.
                is_exact = slot.startswith(_DICOM) and len(in_names) < _FEWEST_KEYS
                is_exact = is_exact and all(len(key) >= _LONG_ID for key in in_names.index)
                is_exact = is_exact and in_names.index.isin(counts.index).all()
                if score := _score(counts, in_names, is_plain or is_exact):
                    # A counter fits any numbered files, and so says less than an id does.
                    is_id = is_named_id(column) and not _ROW_NUMBER.match(column)
                    weight = 4 if is_file else 1.2 if is_id else 0.4 if _is_counter(keys) else 1
                    scores[column, form, slot] = score * weight, keys
    if not scores:
        return None
    best = max(score for score, _ in scores.values())
    ties = {key: keys for key, (score, keys) in scores.items() if score == best}
    (column, form, slot), keys = max(ties.items(), key=lambda tie: tie[0][2] == _WHOLE_NAME)
    by_file = slot == _WHOLE_NAME and form == 0
    cells = sheet.cells[column]
    pairs = names.files(cells.tolist(), home) if by_file else _paired(names.slots[slot], keys)
    rivals = [
        other[0]
        for other, own in ties.items()
        if other[0] != column and other[2] == slot and not np.array_equal(own, keys)
    ]
    if rivals:
        raise refusal(
            sheet.name,
            f"the columns {listing([column, *rivals])} all match the images' names. Ignore those "
            "that are not meant to.",
            ignore="COLUMN",
        )
    if pairs["row"].duplicated().any():
        pairs = _narrowed(pairs, sheet, [own for own in columns if own != column], names, by_breast)
    return Join(column, pairs, by_file, bool(pairs["row"].duplicated().any()))


def _written(cell: str) -> str:
    return "/" + cell.strip().replace("\\", "/").casefold().removeprefix("./").lstrip("/")


def _column_keys(cells: pd.Series) -> list[np.ndarray]:
    """The cells as keys; and, of ids such as `P007`, also their numbers alone."""
    codes, texts = pd.factorize(cells.mask(is_missing(cells)))
    if len(texts) and pd.Series(texts[:_SAMPLED]).str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any():
        return []
    keys = [cell_key(text) for text in texts]
    forms = [keys]
    starts = {key.rpartition(" ")[0] for key in keys[:_SAMPLED]}
    if len(starts) == 1 and starts != {""}:
        forms.append([key.rpartition(" ")[2] for key in keys])
    if any("/" in text for text in texts[:_SAMPLED]):  # An id such as 2019/0042 is no path.
        forms.append([identity_key(text) for text in texts])
    return [np.array([*own, None], object)[codes] for own in forms]


def _score(in_table: pd.Series, in_names: pd.Series, is_file: bool) -> int:
    """The number of keys that the table and the paths share, or 0 if this is no join."""
    if len(in_names) < (1 if is_file else 2) or not len(in_table):
        return 0
    found = in_names.index.isin(in_table.index)
    shared = int(found.sum())
    if is_file or not shared:
        return shared
    covers = in_names[found].sum() >= in_names.sum() / 2 or shared >= 0.9 * len(in_table)
    is_key = shared >= _FEWEST_KEYS or in_names.max() == in_table.max() == 1
    is_sparse = in_table.mean() <= min(_MOST_ROWS_OF_A_KEY, shared)
    return shared * bool(covers and is_key and is_sparse)


def _is_counter(keys: np.ndarray) -> bool:
    start = int(keys[0] == "1")
    return all(key == str(start + row) for row, key in enumerate(keys[:_SAMPLED]))


def _paired(image_keys: np.ndarray, row_keys: np.ndarray) -> pd.DataFrame:
    codes = pd.factorize(np.concatenate([image_keys, row_keys]))[0]
    images = pd.DataFrame({"key": codes[: len(image_keys)]}).rename_axis("image").reset_index()
    rows = pd.DataFrame({"key": codes[len(image_keys) :]}).rename_axis("row").reset_index()
    return images[images["key"] >= 0].merge(rows, on="key")[["image", "row"]]


def _narrowed(
    pairs: pd.DataFrame, sheet: Sheet, columns: Sequence[str], names: Names, by_breast: bool
) -> pd.DataFrame:
    """The pairs that also agree in whatever else both have, such as the side or the class."""
    for column in columns:
        is_open = pairs["image"].duplicated().any()
        codes, texts = pd.factorize(sheet.cells[column])
        if not (is_open or (by_breast and len(texts) <= _MOST_SIDE_WORDS)):
            continue
        keys = np.array([_plain_side(cell_key(text)) for text in texts], object)
        wanted = keys[codes[pairs["row"]]]
        known = set(keys)
        is_side = known <= {"l", "r", ""}
        for slot in names.slots if is_open or is_side else ():
            spelled = {value: _side_or(value, known) for value in names.counts(slot).index[:1000]}
            if len(set(spelled.values()) & known) < (1 if slot.startswith(_DICOM) else 2):
                continue
            given = names.slots[slot][pairs["image"]]
            agree = pairs[np.array([spelled.get(own, own) for own in given], object) == wanted]
            # Images of a breast that has no row stay without one.
            if agree["image"].nunique() >= (0.4 if is_side else 0.95) * pairs["image"].nunique():
                pairs = agree
                break
    return pairs


def _plain_side(key: str) -> str:
    """`l` or `r` for a word that names a side and no view; else the key."""
    is_word = key.isalpha() and not key.endswith(("cc", "ml", "mlo"))
    return (is_word and side_in(key)) or key


def _side_or(value: str, keys: set[str]) -> str:
    """`value`, or its side or view where a column holds those and it holds both, as `lcc` does."""
    parts = [_plain_side(value)]
    if value[1:] in ("cc", "mlo"):
        parts += [value[0], value[1:]]
    return next((part for part in parts if part in keys), value)
