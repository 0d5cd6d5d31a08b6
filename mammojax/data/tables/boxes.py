"""Boxes around lesions: in a table's columns or cells, or in YOLO's text files."""

import re
from pathlib import Path

import numpy as np

from mammojax.data.images.annotations import Box
from mammojax.data.spelling import column_key
from mammojax.data.tables.numbers import parse_numbers
from mammojax.data.tables.sheet import Sheet, is_missing

_NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"
_LIST = re.compile(rf"[\[({{\s]*{_NUMBER}(?:(?:[\[\](){{}},;|]|\s)+{_NUMBER}){{3,}}[\])}}\s;]*")
_AFFIXES = re.compile(r"bbox|box|roi|lesion|bounding| ")
# The names of four columns, and whether the last two are a corner rather than a size.
_LAYOUTS = {
    ("xmin", "ymin", "xmax", "ymax"): True,
    ("minx", "miny", "maxx", "maxy"): True,
    ("x0", "y0", "x1", "y1"): True,
    ("x1", "y1", "x2", "y2"): True,
    ("left", "top", "right", "bottom"): True,
    ("x", "y", "w", "h"): False,
    ("x", "y", "width", "height"): False,
    ("left", "top", "width", "height"): False,
}
_YOLO_LINE = re.compile(rb"\s*\d+((?:[ \t]+(?:[01](?:\.\d*)?|\.\d+)(?:e-\d+)?){4})\s*")
_MOST_YOLO_BYTES = 2**16


def box_columns(sheet: Sheet) -> list[list[str]]:
    """Each set of four columns that holds a box, and each column whose cells hold boxes."""
    by_key = {_AFFIXES.sub("", column_key(name)): name for name in sheet.cells}
    fours = [[by_key[key] for key in keys] for keys in _LAYOUTS if by_key.keys() >= set(keys)]
    # x0, x1, x2 and so on are features.
    found = fours[:1] * ("x3" not in by_key)
    head = sheet.cells.head(2000 if sheet.cells.shape[1] < 100 else 5)
    for name, cells in zip(head, head.to_numpy(object).T, strict=True):
        lists = [cell for cell in cells if len(cell) > 6][:20]
        if lists and all(_LIST.fullmatch(cell) and len(_split(cell)) % 4 == 0 for cell in lists):
            found.append([name])
    return found


def table_boxes(sheet: Sheet, columns: list[str]) -> dict[int, list[Box]]:
    """The boxes of each row that has any, by its place. `columns` come from `box_columns`."""
    if len(columns) == 4:
        values = parse_numbers(sheet.cells[columns]).values.to_numpy()
        rows = np.flatnonzero(np.isfinite(values).all(axis=1))
        keys = tuple(_AFFIXES.sub("", column_key(name)) for name in columns)
        boxes, has_corners = values[rows], _LAYOUTS[keys]  # type: ignore[index]
    else:
        cells = sheet.cells[columns[0]]
        lists = {row: _split(cells.iloc[row]) for row in np.flatnonzero(~is_missing(cells))}
        lists = {row: own for row, own in lists.items() if len(own) % 4 == 0}
        rows = np.repeat(list(lists), [len(own) // 4 for own in lists.values()]).astype(int)
        boxes = np.array([n for own in lists.values() for n in own], float).reshape(-1, 4)
        # Of many boxes given by size, some are narrower than their distance from the edge.
        has_corners = bool((boxes[:, 2:] >= boxes[:, :2]).all())
    if not has_corners:
        boxes = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    are_shares = boxes.max(initial=0) <= 1.001
    frames = np.ones((len(rows), 2)) if are_shares else _frames(sheet, columns)[rows]
    found: dict[int, list[Box]] = {}
    for row, box, frame in zip(rows.tolist(), boxes.tolist(), frames.tolist(), strict=True):
        if box[2] > box[0] and box[3] > box[1]:
            found.setdefault(row, []).append(Box(*box, *frame))
    return found


def _frames(sheet: Sheet, columns: list[str]) -> np.ndarray:
    """The width and height that the table gives each image, which may since have been resized."""
    by_key = {
        re.sub("image|img| ", "", column_key(name)): name
        for name in sheet.cells
        if name not in columns
    }
    if not by_key.keys() >= {"width", "height"}:
        return np.zeros((len(sheet.cells), 2))
    sizes = parse_numbers(sheet.cells[[by_key["width"], by_key["height"]]]).values
    return sizes.fillna(0).to_numpy()


def _split(cell: str) -> list[str]:
    return re.findall(_NUMBER, cell)


def yolo_boxes(path: Path) -> list[Box] | None:
    """A line of class, centre and size for each box, in shares of the image. None if not that."""
    if not path.is_file() or path.stat().st_size > _MOST_YOLO_BYTES:
        return None
    lines = [_YOLO_LINE.fullmatch(line) for line in path.read_bytes().splitlines() if line.strip()]
    boxes = [map(float, line[1].split()) for line in lines if line]
    if len(boxes) < len(lines):
        return None
    return [Box(x - w / 2, y - h / 2, x + w / 2, y + h / 2, 1, 1) for x, y, w, h in boxes]
