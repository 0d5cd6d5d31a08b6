"""Seconds to work out the roles of many paths or rows: `python benchmarks/roles.py [COUNT]`.

The names and rows are synthetic. Decoding the images is not included.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import print_header, print_row

from mammojax.data import DataOptions, load_dataset
from mammojax.data.identity.keys import find_keys
from mammojax.data.problems import Problems
from mammojax.data.readers.described import describe, joined
from mammojax.data.readers.joining import Names
from mammojax.data.readers.paths import read_paths
from mammojax.data.tables.column_roles import read_columns
from mammojax.data.tables.sheet import read_sheet


def study(count: int) -> tuple[pd.DataFrame, list[str]]:
    rng, woman = np.random.default_rng(0), np.arange(count) // 4
    table = pd.DataFrame(
        {
            "Akte": rng.choice(10**7, count, replace=False)[woman],
            "Bild": [rng.bytes(8).hex() for _ in woman],
            "Seite": np.resize(["L", "L", "R", "R"], count),
            "Alter": rng.integers(40, 80, count)[woman],
            "Befund": rng.choice(["benign", "malignant"], count)[woman],
        }
    )
    paths = [f"{r.Befund}/{r.Akte}_{r.Seite}_{r.Bild}.png" for r in table.itertuples()]
    return table.join(pd.DataFrame(rng.normal(size=(count, 10)).round(4)).add_prefix("x")), paths


def from_paths(paths: list[str], table: Path | None = None) -> int:
    options = DataOptions()
    found = read_paths(Path(), paths, options)
    if table:
        fitting = joined(read_sheet(table), [], Names(paths), table.parent, options)
        rows = describe([fitting], paths, options, Problems(""), True)
        found.clues += read_columns(rows.sheet, options, rows.taken).clues
    keys = find_keys(found.clues, found.labels, lambda r, _: np.zeros((len(r), 0)), found.subsets)
    return keys.groups.max() + 1


if __name__ == "__main__":
    table, paths = study(int(sys.argv[1]) if sys.argv[1:] else 100_000)
    with TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        jobs: dict[str, Callable[[], int]] = {
            "Paths": lambda: from_paths(paths),
            "A table of 15 columns, with reading it": lambda: load_dataset(file).group_count,
            "Paths joined to that table": lambda: from_paths(paths, file),
        }
        print_header("Input", "Groups", "Seconds", "Processor seconds")
        for name, job in jobs.items():
            start, busy, groups = time.perf_counter(), time.process_time(), job()
            wall, busy = time.perf_counter() - start, time.process_time() - busy
            print_row(name, groups, f"{wall:.1f}", f"{busy:.1f}")
