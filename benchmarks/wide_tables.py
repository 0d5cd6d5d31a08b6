"""Logistic regression on a wide table: `python benchmarks/wide_tables.py [KIND...]`.

Each is a new process that runs that model of configs/classical.py, with all its outputs, on a
synthetic table of 200 rows and 20,000 columns. One column in twenty differs between the classes.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_header, print_row, print_setting
from scaling import measure
from scipy.special import expit

ROWS, COLUMNS = 200, 20_000
KINDS = {
    "real": lambda rng, level: (level + rng.normal(size=level.shape)).round(4),
    "counts": lambda rng, level: rng.negative_binomial(4, expit(-1.5 - 2.5 * level)),
    "flags": lambda rng, level: rng.binomial(1, expit(level - 1)),
    "genotypes": lambda rng, level: rng.binomial(2, expit(level - 1)),
    "letters": lambda rng, level: np.array(["AA", "AG", "GG"])[rng.binomial(2, expit(level - 1))],
}


def write_wide_table(path: Path, kind: str) -> None:
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 2, ROWS)
    shifts = rng.normal(0, 0.3, COLUMNS) * (rng.random(COLUMNS) < 0.05)
    values = KINDS[kind](rng, rng.normal(size=COLUMNS) + np.outer(classes, shifts))
    rows = [["diagnosis", *(f"g{column}" for column in range(COLUMNS))]]
    rows += [["BM"[own], *row] for own, row in zip(classes, values.tolist(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    print_setting("scikit-learn")
    print_header("Columns", "Seconds", "Processor seconds")
    for kind in sys.argv[1:] or KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            write_wide_table(table := Path(scratch, "table.csv"), kind)
            words = ["--config=classical", "--only=logistic_regression", f"--data={table}"]
            before = processor_seconds()
            seconds, _ = measure([*words, f"--workdir={scratch}/run"], Path(scratch, "cache"))
            print_row(kind, f"{seconds:.1f}", f"{processor_seconds() - before:.1f}")
