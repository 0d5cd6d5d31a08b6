"""A CSV or TSV file, or a sheet of a workbook, as named columns of text, however it was saved."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd

from mammojax.data.spelling import column_key, value_key
from mammojax.errors import InputError, MissingColumn, listing

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 256 * 2**20
MISSING = frozenset(
    {
        *("", "?", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "nan", "null", "<na>"),
        *(f"not {word}" for word in ("available", "applicable", "recorded", "reported", "known")),
        # A spreadsheet's error cells.
        *("#n/a", "#nv", "#n/d", "#div/0!", "#value!", "#wert!", "#ref!", "#num!", "#name?"),
        "#null!",
    }
)

# What spreadsheets write: Unicode, and the code pages of Windows.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030", "cp932", "cp949"),
    *(f"cp{page}" for page in range(1250, 1257)),
)
_NO_COLUMNS = (
    "class folders have no columns. Name a table with data.table, or parts of the paths with "
    "data.pattern"
)
_SEPARATORS = "\t;|,"
# The layout is judged from this many rows.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 2**21
_WIDE = 1000
_NUMBER_LIKE = re.compile(r"[+\-\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?\s*%?")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """Stripped text cells, indexed by their line in the file.

    Without a header, the columns are named `column_1` and so on; so is any unnamed column.
    """

    name: str
    cells: pd.DataFrame
    has_header: bool
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name

    def find(self, wanted: str, key: str) -> str:
        """The column that config key `key` names, whatever its case and spacing."""
        for name in self.cells:
            if column_key(name) == column_key(str(wanted)):
                return name
        found = f"its columns are {listing(self.cells, 40)}" if self.cells.shape[1] else _NO_COLUMNS
        raise MissingColumn(f"{self.name}: {key} is {wanted!r}, but {found}.", key)

    def blanked(self, words: Sequence[str]) -> "Sheet":
        """With the cells emptied that hold one of `words`, in any spelling."""
        if not words:
            return self
        codes, texts = pd.factorize(self.cells.to_numpy(object).ravel())
        keys = set(map(value_key, words))
        is_gap = np.array([value_key(text) in keys for text in texts])[codes]
        return replace(self, cells=self.cells.mask(is_gap.reshape(self.cells.shape), ""))


def text_frame(grid: np.ndarray, lines: Sequence[int], names: list[str]) -> pd.DataFrame:
    """A sheet's cells. A wide one's stay in one array, since pandas pays for each column."""
    dtype = object if len(names) > _WIDE else "str"
    return pd.DataFrame(grid, lines, pd.Index(names, dtype), dtype=dtype)


def is_missing(column: pd.Series) -> pd.Series:
    return column.str.lower().isin(MISSING)


def read_sheet(path: Path, fits: Callable[[Sheet], object] = bool) -> Sheet:
    """Read a table, passing over titles, empty rows and columns, and notes under it.

    Of a workbook, this is the first sheet that `fits`, or else the first. A sheet with under a
    tenth of the cells of the largest, such as a cover or a legend, is passed over.
    """
    _check_size(path, path.stat().st_size)
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return _table(path, _text_rows(path))
    book = _workbook_rows(path)
    sheets = dict(_tables_in(path, book))
    title = next((name for name, sheet in sheets.items() if fits(sheet)), next(iter(sheets)))
    columns = {name: [*map(column_key, sheet.cells)] for name, sheet in sheets.items()}
    if len(alike := [name for name in sheets if columns[name] == columns[title]]) > 1:
        raise InputError(
            f"{path}: the sheets {listing(alike)} have the same columns. Join them, or save the "
            "one that you want as a file of its own."
        )
    others = [name for name in book if name != title]
    notes = (f"Read sheet {title!r}, and not {listing(others)}.",) * bool(others)
    return replace(sheets[title], notes=notes + sheets[title].notes)


def _tables_in(path: Path, book: dict[str, list[Row]]) -> Iterator[tuple[str, Sheet]]:
    sizes = {name: sum(sum(map(bool, row)) for _, row in rows) for name, rows in book.items()}
    if not sizes:
        raise InputError(f"{path}: the file is empty.")
    for name, size in sizes.items():
        try:
            if size >= max(sizes.values()) / 10:
                yield name, _table(path, book[name])
        except InputError:
            if size == max(sizes.values()):
                raise


def _table(path: Path, rows: list[Row]) -> Sheet:
    if not rows:
        raise InputError(f"{path}: the file is empty.")
    notes = []
    filled = [len(cells) - cells.count("") for _, cells in rows[:_SAMPLE_ROWS]]
    start, has_header = _find_start(rows, filled)
    end = len(rows)
    while end > start + 1 and filled[start] > 2 and _is_remark(rows[end - 1][1]):
        end -= 1
    if passed_over := [line for line, _ in rows[:start] + rows[end:]]:
        notes.append(f"Line {listing(passed_over)}: read as a title or remark, not as data.")

    first = rows[start][1]
    body = [row for row in rows[start:end] if not (has_header and row[1] == first)]
    if not body:
        raise InputError(f"{path}: there are no rows under the header.")
    _check_widths(path, body, first)
    header = {index: name for index, name in enumerate(first) if has_header and name}
    grid = np.full((len(body), max(len(cells) for _, cells in body)), "", object)
    for row, (_, cells) in zip(grid, body, strict=True):
        row[: len(cells)] = cells
    kept = [index for index, column in enumerate(grid.T) if index in header or any(column)]
    names = [
        " ".join(header.get(index, "").split()) or f"column_{place}"
        for place, index in enumerate(kept, start=1)
    ]
    cells = text_frame(grid[:, kept], [line for line, _ in body], names)
    if repeated := [key for key, n in Counter(map(column_key, cells)).items() if n > 1]:
        raise InputError(f"{path}: more than one column is named {listing(repeated)}.")
    return Sheet(str(path), cells, has_header, tuple(notes))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: a table may hold at most {MAX_TABLE_BYTES // 2**20} MB.")


def decode_text(path: Path) -> str:
    content = path.read_bytes()
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if not found["encoding"]:
        raise InputError(f"{path}: not a text table. Save it as CSV (UTF-8) or xlsx.")
    return content.decode(found["encoding"], errors="replace")


def _text_rows(path: Path) -> list[Row]:
    text = decode_text(path)

    def reader(text: str, separator: str) -> Any:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    def regularity(separator: str) -> int:
        sample, widths = reader(text[:_SAMPLE_CHARACTERS], separator), Counter[int]()
        with suppress(csv.Error):  # Under a wrong separator, a wide row is one overlong cell.
            widths.update(len(row) for row in itertools.islice(sample, _SAMPLE_ROWS))
        return max((count for width, count in widths.items() if width > 1), default=0)

    try:
        # Commas come last and lose ties: they also occur inside numbers.
        lines = reader(text, max(_SEPARATORS, key=regularity))
        rows = ((lines.line_num, [*map(str.strip, row)]) for row in lines)
        return [row for row in rows if any(row[1])]
    except csv.Error as error:
        raise InputError(
            f"{path}: not a readable table ({error}). Is a quote left open?"
        ) from error


def _workbook_rows(path: Path) -> dict[str, list[Row]]:
    """The rows of each sheet that has any."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                # A sheet's XML takes about four times the room of the same CSV.
                _check_size(path, sum(entry.file_size for entry in archive.infolist()) // 4)
        book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    except InputError:
        raise
    except Exception as error:  # Parsers raise all kinds of errors on damaged files.
        raise InputError(f"{path}: not a readable {path.suffix[1:]} file ({error}).") from error
    sheets = {}
    for title, cells in book.items():
        lines = enumerate(cells.fillna("").to_numpy().tolist(), start=1)
        rows = ((line, [cell.strip() for cell in row]) for line, row in lines)
        sheets[title] = [row for row in rows if any(row[1])]
    return {title: rows for title, rows in sheets.items() if rows}


def _find_start(rows: list[Row], filled: list[int]) -> tuple[int, bool]:
    """Index of the table's first row, and whether that is a header."""
    start = next(index for index, count in enumerate(filled) if count > max(filled) / 2)
    while True:
        first, *below = (cells for _, cells in rows[start : start + _SAMPLE_ROWS])
        if not _is_header(first, below):
            return start, False
        # A title of several cells gives way to a fuller header right under it.
        fuller = start + 2 < len(filled) and filled[start + 1] > filled[start]
        if not (fuller and _names_a_numeric_column(below[0], below[1:])):
            return start, True
        start += 1


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    numbers = [cell for cell in first if _NUMBER_LIKE.fullmatch(cell)]
    # pandas numbers the columns of a frame that has no names.
    counted = len(numbers) > 2 and numbers == [str(n) for n in range(len(numbers))]
    # Names differ from each other; a row of data with one stray word need not.
    distinct = len(set(numbers)) == len(numbers)
    return not numbers or counted or (distinct and _names_a_numeric_column(first, below))


def _names_a_numeric_column(first: list[str], below: list[list[str]]) -> bool:
    for name, column in zip(first, itertools.zip_longest(*below, fillvalue=""), strict=False):
        if name.lower() in MISSING or _NUMBER_LIKE.fullmatch(name):
            continue
        values = [cell for cell in column if cell.lower() not in MISSING]
        if sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in values) > len(values) / 2:
            return True
    return False


def _is_remark(cells: list[str]) -> bool:
    """One cell of words, alone in its row."""
    texts = [cell for cell in cells if cell]
    return len(texts) == 1 and " " in texts[0] and not _NUMBER_LIKE.fullmatch(texts[0])


def _check_widths(path: Path, body: list[Row], first: list[str]) -> None:
    """A row of another length has been cut short or shifted, so its cells cannot be trusted."""
    named = max(index for index, cell in enumerate(first) if cell) + 1
    for line, cells in body:
        if len(cells) < named or any(cells[len(first) :]):
            raise InputError(
                f"{path}: line {line} has {len(cells)} cells where the first row has {named}. "
                "Is it cut short, or does a cell hold an unquoted separator?"
            )
