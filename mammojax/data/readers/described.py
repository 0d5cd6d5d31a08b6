"""What the tables beside some images say of each: its label, other columns, masks and boxes."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mammojax.data.classes import SEVERITY, listed_classes, span, wanted_positives
from mammojax.data.dataset import DataOptions, running_numbers
from mammojax.data.images.annotations import Box
from mammojax.data.problems import Problems
from mammojax.data.readers.joining import Join, Names, join, names_files
from mammojax.data.readers.tree import id_within
from mammojax.data.spelling import column_key, without_suffix
from mammojax.data.tables.boxes import box_columns, table_boxes
from mammojax.data.tables.headings import patient_columns, subset_of
from mammojax.data.tables.labels import Labels, label_candidates, read_labels
from mammojax.data.tables.sheet import Sheet, is_missing
from mammojax.errors import listing

# Between several files in one cell.
_BETWEEN = re.compile(r"(?i)(?<=\.\w\w\w)\b['\"]?\s*[;&|,+ ]\s*['\"]?|(?<=\.\w\w\w\w)\s*[;&|,]\s*")


class MaskColumn(NamedTuple):
    name: str
    pairs: pd.DataFrame
    """The `image` that each `row` names as a mask, among all the files."""


class Table(NamedTuple):
    sheet: Sheet
    join: Join
    masks: list[MaskColumn]


@dataclass
class Described:
    """
    Attributes:
        sheet: a row for each image, empty for one that no table has.
        listed: whether each image has a row in the table of labels, or else in any.
        taken: the roles of the columns that hold the join, the label, masks and boxes.
        masks, boxes: by image. A mask is a place among all the files.
    """

    sheet: Sheet
    listed: np.ndarray
    labels: Labels | None = None
    taken: dict[str, str] = field(default_factory=dict)
    masks: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    boxes: dict[int, list[Box]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)
    idle_rows: int = 0


def files_in(cell: str) -> list[str]:
    return [name.strip("[]()'\" ") for name in _BETWEEN.split(cell)]


def home_of(sheet: Sheet, root: Path) -> str:
    return id_within(root, Path(sheet.name)).rpartition("/")[0]


def mask_columns(
    sheet: Sheet, files: Names, flat: Collection[int], root: Path, options: DataOptions
) -> list[MaskColumn]:
    """The columns of `data.mask`, and those that name files with a mask's content."""
    wanted, found = set(map(column_key, options.mask)), []
    for name, cells in sheet.cells.items():
        cells = cells[is_filled := ~is_missing(cells)]
        is_wanted = column_key(name) in wanted
        if not (is_wanted or names_files(cells)):
            continue
        listed = pd.Series(map(files_in, cells), np.flatnonzero(is_filled), object).explode()
        pairs = files.files(listed.tolist(), home_of(sheet, root))
        is_flat = pairs["image"].isin(flat)
        # A bare name fits an image and its mask in a twin folder.
        is_named = is_wanted or "mask" in column_key(name)
        if is_named or (len(pairs) and is_flat.mean() > 0.8):
            pairs = pairs[is_flat | ~is_flat.groupby(pairs["row"]).transform("any")]
            found.append(MaskColumn(name, pairs.assign(row=listed.index[pairs["row"]])))
    # Images that are all flat are still images.
    is_left = any(names_files(sheet.cells[n]) for n in sheet.cells if n not in dict(found))
    return [own for own in found if is_left or len(flat) < len(files.ids) or "mask" in own.name]


def joined(
    sheet: Sheet,
    masks: list[MaskColumn],
    names: Names,
    root: Path,
    options: DataOptions,
    gives_labels: bool = False,
) -> Table | None:
    """With `gives_labels`, a label that the table gives one breast is kept from the other."""
    passed_over = {*(column_key(own.name) for own in masks), *map(column_key, options.ignore)}
    columns = [name for name in sheet.cells if column_key(name) not in passed_over]
    by_breast = gives_labels and bool(label_candidates(sheet, options))
    found = join(sheet, columns, names, home_of(sheet, root), by_breast)
    return None if found is None or found.pairs.empty else Table(sheet, found, masks)


def describe(
    tables: Sequence[Table],
    ids: Sequence[str],
    options: DataOptions,
    problems: Problems,
    are_labelled: bool | None,
) -> Described:
    """Tables with the same columns are parts of one. Others add their columns.

    Args:
        are_labelled: whether the paths give the classes. A table of patients or breasts then only
            adds to them, unless `data.label` asks for its labels. None: no labels are read.
    """
    parts = defaultdict(list)
    for table in tables:
        parts[frozenset(map(column_key, table.sheet.cells))].append(table)
    each = [
        _describe(_stacked(own), ids, options, problems, are_labelled) for own in parts.values()
    ]
    first, *others = sorted(each, key=lambda own: (own.labels is None, -own.listed.sum()))
    for other in others:
        if first.labels and other.labels:
            both = first.listed & other.listed
            ours, theirs = (own.values[both] for own in (first.labels, other.labels))
            # Codes can only be compared by the images that they put together.
            if not set(ours) & set(theirs):
                ours, theirs = running_numbers(ours), running_numbers(theirs)
            if not np.array_equal(ours, theirs) or (other.listed > first.listed).any():
                names = listing(own.sheet.name for own in (first, other))
                problems.add(f"{names} label the images differently.", table="FILE")
        known = set(map(column_key, first.sheet.cells))
        added = [name for name in other.sheet.cells if column_key(name) not in known]
        cells = first.sheet.cells.assign(**{n: other.sheet.cells[n].to_numpy() for n in added})
        first.sheet = replace(first.sheet, cells=cells)
        first.taken |= {name: role for name, role in other.taken.items() if name in added}
        first.listed = first.listed if first.labels else first.listed | other.listed
        for image, masks in other.masks.items():
            first.masks[image] += masks
        for image, boxes in other.boxes.items():
            first.boxes[image] += boxes
        first.notes += other.notes
    return first


def _stacked(tables: list[Table]) -> Table:
    """One table from its parts, such as `train.csv` and `test.csv`."""
    first = tables[0]
    if len(tables) == 1:
        return first
    starts = np.cumsum([0, *(len(own.sheet.cells) for own in tables)])
    spelled = {column_key(name): name for name in first.sheet.cells}
    frames, pairs, masks = [], [], []
    for table, start in zip(tables, starts, strict=False):
        frames.append(table.sheet.cells.rename(columns=lambda name: spelled[column_key(name)]))
        subset = next(
            filter(None, map(subset_of, re.split(r"[\W_]+", Path(table.sheet.name).stem))), ""
        )
        if subset and "split" not in spelled:
            frames[-1] = frames[-1].assign(split=subset)
        pairs.append(table.join.pairs.assign(row=table.join.pairs["row"] + start))
        masks += [
            MaskColumn(spelled[column_key(name)], own.assign(row=own["row"] + start))
            for name, own in table.masks
        ]
    name = " and ".join(own.sheet.name for own in tables)
    notes = tuple(note for own in tables for note in own.sheet.notes)
    sheet = Sheet(name, pd.concat(frames).fillna(""), first.sheet.has_header, notes)
    is_shared = any(own.join.is_shared for own in tables)
    whole = first.join._replace(pairs=pd.concat(pairs, ignore_index=True), is_shared=is_shared)
    return Table(sheet, whole, masks)


def _describe(
    table: Table,
    ids: Sequence[str],
    options: DataOptions,
    problems: Problems,
    are_labelled: bool | None,
) -> Described:
    sheet, column, pairs = table.sheet, table.join.column, table.join.pairs
    pairs = pairs.sort_values(["image", "row"], ignore_index=True)
    matched = replace(sheet, cells=sheet.cells.iloc[pairs["row"]])
    labels = None
    candidates = label_candidates(matched, options)
    is_wanted = table.join.by_file or options.label or not are_labelled
    if candidates and is_wanted and are_labelled is not None:
        labels = read_labels(matched, options, problems)
        pairs = pairs.assign(rank=_severity(labels, options), label=labels.values)
    _check_repeats(table, pairs, matched, ids, labels, problems)
    # An image takes its worst finding.
    chosen = pairs.sort_values("rank", kind="stable", ascending=False) if labels else pairs
    chosen = chosen.drop_duplicates("image").set_index("image").reindex(range(len(ids)))
    rows = chosen["row"].fillna(-1).to_numpy(int)
    blank = pd.DataFrame("", [0], sheet.cells.columns, dtype="str")
    found = Described(replace(sheet, cells=pd.concat([sheet.cells, blank]).iloc[rows]), rows >= 0)
    found.taken = dict.fromkeys(candidates, "not used")
    if table.join.by_file:
        found.taken[column] = "file"
    if labels:
        found.labels = labels._replace(values=chosen["label"].to_numpy(object))
        found.taken |= {labels.column: "label"} if labels.column else {}

    for name, masks in table.masks:
        found.taken[name] = "mask"
        for image, mask in pairs.merge(masks, on="row")[["image_x", "image_y"]].to_numpy().tolist():
            found.masks[image].append(mask)
        cells = sheet.cells[name].iloc[np.setdiff1d(pairs["row"], masks["row"])]
        if len(lost := cells[[without_suffix(cell) != cell for cell in cells]]):
            text = f"mask of line {listing(lost.index, 3)}, such as {lost.iloc[0]}, was not found."
            if len(masks):
                problems.add(f"the {text}")
            else:
                found.notes.append(f"The {text}")
    for names in box_columns(sheet):
        found.taken |= dict.fromkeys(names, "box")
        boxes = table_boxes(sheet, names)
        for image, row in pairs[pairs["row"].isin(boxes)][["image", "row"]].to_numpy().tolist():
            found.boxes[image] += boxes[row]

    found.notes += sheet.notes
    if len(idle := sheet.cells[column].iloc[np.setdiff1d(range(len(sheet.cells)), pairs["row"])]):
        found.idle_rows = len(idle)
        found.notes.append(
            f"{len(idle)} of the {len(sheet.cells)} rows of {Path(sheet.name).name} have no image "
            f"here (line {listing(idle.index, 3)})."
        )
    if repeats := int(pairs["image"].duplicated().sum()):
        found.notes.append(f"{repeats} row(s) repeat an image, which takes its worst finding.")
    return found


def _severity(labels: Labels, options: DataOptions) -> list[int]:
    """A rank for each label, or -1 where nothing says how grave it is."""
    classes = sorted(set(labels.values))
    positive = listed_classes(wanted_positives(options, classes), classes)
    positive = positive or [name for name in classes if name == labels.positive]
    ranks = {}
    for name in classes:
        if own := span(name):
            ranks[name] = max(map(SEVERITY.index, own))
        else:
            ranks[name] = len(SEVERITY) * (name in positive) if positive else -1
    return [ranks[name] for name in labels.values]


def _check_repeats(
    table: Table,
    pairs: pd.DataFrame,
    matched: Sheet,
    ids: Sequence[str],
    labels: Labels | None,
    problems: Problems,
) -> None:
    """Several rows of an image are its findings, unless they contradict each other."""
    column, images = table.join.column, pairs["image"].to_numpy()

    def report(is_faulty: np.ndarray, fault: str) -> None:
        if is_faulty.any():
            lines, names = matched.cells.index[is_faulty], (ids[own] for own in images[is_faulty])
            problems.add(
                f"line {listing(lines.unique(), 3)} of {Path(matched.name).name}: "
                f"{listing(dict.fromkeys(names), 3)} {fault}"
            )

    if table.join.is_shared and names_files(matched.cells[column]) and table.join.by_file:
        report(pairs["row"].duplicated(keep=False).to_numpy(), "all fit. Give the folder too.")
        return
    is_again = pairs["image"].duplicated().to_numpy()
    if not is_again.any():
        return

    def differs(values: np.ndarray) -> np.ndarray:
        return is_again & (values != np.roll(values, 1))

    for name in patient_columns(matched):
        report(differs(matched.cells[name].to_numpy()), "is listed again, with another patient.")
    if labels and labels.column:
        others = matched.cells.drop(columns=labels.column)
        is_finding = differs(pd.util.hash_pandas_object(others, index=False).to_numpy())
        is_ranked = (pairs["rank"] >= 0).groupby(images).transform("all").to_numpy()
        is_settled = is_finding & is_ranked & (not table.join.is_shared)
        advice = (
            "Its name does not tell which of the rows is its own."
            if table.join.is_shared
            else "Of different findings, data.positive tells the worst."
        )
        report(
            differs(labels.values) & ~is_settled, f"is listed again, with another label. {advice}"
        )
