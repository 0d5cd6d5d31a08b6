"""A table given as `--data`: whether it lists images, and where those are."""

import os
import re
from dataclasses import replace
from pathlib import Path

from mammojax.data.dataset import DataOptions
from mammojax.data.readers.described import files_in
from mammojax.data.readers.joining import Names, names_files
from mammojax.data.readers.tree import Tree, is_image, scan
from mammojax.data.spelling import column_key, without_suffix
from mammojax.data.tables.boxes import box_columns
from mammojax.data.tables.labels import named
from mammojax.data.tables.numbers import parse_numbers
from mammojax.data.tables.sheet import Sheet, is_missing
from mammojax.errors import InputError, listing

_PATH = re.compile(r"(image|img|dicom)?(file|filename|(file)?path)|(image|img)(name|id)?")
# A table with this many measurements holds features that were taken from its images.
_FEWEST_FEATURES = 5


def listed_images(sheet: Sheet, options: DataOptions) -> Tree | None:
    """The files that a manifest names, or None if this is a table of features."""
    folder, ignored = Path(sheet.name).parent, set(map(column_key, options.ignore))
    filled = {
        name: sheet.cells[name][~is_missing(sheet.cells[name])]
        for name, cells in zip(sheet.cells, sheet.cells.head(200).to_numpy(object).T, strict=True)
        if column_key(name) not in ignored and not all(map(_is_number, cells[:3]))
    }
    columns = [name for name, cells in filled.items() if names_files(cells)]
    hinted = [n for n in named(sheet, _PATH) if n not in columns and column_key(n) not in ignored]
    paths, unplaced = [], []
    for name in columns + hinted:
        for cell in (own for text in sheet.cells[name].unique() for own in files_in(text)):
            path = Path(os.path.normpath(folder / cell.replace("\\", "/")))
            # Unlike pathlib's, this test never raises.
            is_there = os.path.isfile(path) and is_image(path)  # noqa: PTH113
            paths += [path] * is_there
            unplaced += [cell] * (not is_there and bool(cell.strip("-")))
    if unplaced:
        tree = scan(folder)
        files = tree.images + tree.masks
        found = Names([tree.id_of(path) for path in files]).files(unplaced)
        paths += [files[row] for row in sorted(set(found["image"]))]
    if paths:
        return Tree(folder, list(dict.fromkeys(paths)), [], [])
    if columns and sheet.cells.shape[1] <= 5:
        raise InputError(
            f"{sheet.name}: none of its images were found under {folder}, such as "
            f"{listing(unplaced, 3)}. Pass their folder as --data, and this table as data.table."
        )
    return None


def holds_features(sheet: Sheet) -> bool:
    """Whether the table has enough measurements of its own to learn from."""
    boxes = [name for names in box_columns(sheet) for name in names]
    values = parse_numbers(sheet.cells.head(50).drop(columns=boxes)).values
    return int((values % 1 > 0).any().sum()) >= _FEWEST_FEATURES


def with_note_on_images(sheet: Sheet) -> Sheet:
    """A table of features that names image files says that those are not used."""
    words = [name for name, cell in sheet.cells.iloc[0].items() if without_suffix(cell) != cell]
    note = (
        f"Column {listing(map(repr, words))} names images, but the table's own measurements are "
        "the features. To use the images, pass their folder as --data."
    )
    return replace(sheet, notes=(*sheet.notes, note)) if words else sheet


def _is_number(cell: str) -> bool:
    return cell.replace(".", "").lstrip("-").isdecimal()
