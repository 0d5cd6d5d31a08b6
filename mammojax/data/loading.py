"""From what the user passes as `--data` to a data set."""

from pathlib import Path

from mammojax.data.classes import with_task
from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.sheet import TABLE_SUFFIXES, Sheet, read_sheet
from mammojax.data.tables import table_dataset
from mammojax.data.wisconsin import name_wisconsin, wdbc_sheet
from mammojax.errors import InputError, listing


def load_dataset(source: str | Path, options: DataOptions | None = None) -> Dataset:
    """Read a file or a built-in data set."""
    options = options or DataOptions()
    return with_task(table_dataset(load_sheet(source), options), options)


def load_sheet(source: str | Path) -> Sheet:
    if source == "wdbc":
        return wdbc_sheet()
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: not a table. Tables end in {listing(TABLE_SUFFIXES)}.")
    return name_wisconsin(read_sheet(path))
