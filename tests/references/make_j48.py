"""Write j48.json: held-out predictions of Weka's J48 on both Wisconsin tables.

Needs Debian's `weka`. Usage: `python tests/references/make_j48.py breast-cancer-wisconsin.data`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from mammojax.data import load_dataset

REPEATS, FOLDS = 2, 5


def tables(original):
    """Name -> (X, y). The third is WDBC with a tenth of its cells missing."""
    found = {}
    for name, source in (("wdbc", "wdbc"), ("original", original)):
        if source is not None:
            dataset = load_dataset(source)
            found[name] = dataset.inputs.values, (dataset.labels == "malignant").astype(int)
    X, y = found["wdbc"]
    # The legacy generator, whose streams NumPy never changes.
    found["gaps"] = np.where(np.random.RandomState(0).rand(*X.shape) < 0.1, np.nan, X), y
    return found


def held_out(count):
    for repeat in range(REPEATS):
        fold_of = np.random.RandomState(repeat).permutation(count) % FOLDS
        yield from (fold_of == fold for fold in range(FOLDS))


def write_arff(path, X, y):
    lines = ["@relation r", *(f"@attribute a{i} numeric" for i in range(X.shape[1]))]
    lines += ["@attribute class {0,1}", "@data"]
    lines += [",".join(map(str, [*row, label])) for row, label in zip(X.tolist(), y, strict=True)]
    path.write_text("\n".join(lines).replace("nan", "?"))
    return path


def j48(X, y, test, folder):
    train_file = write_arff(folder / "train.arff", X[~test], y[~test])
    test_file = write_arff(folder / "test.arff", X[test], y[test])
    command = ["java", "-cp", "/usr/share/java/weka.jar", "weka.classifiers.trees.J48", "-p", "0"]
    output = subprocess.check_output([*command, "-t", train_file, "-T", test_file], text=True)
    return "".join(line.split()[2][-1] for line in output.splitlines() if ":" in line)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        predictions = {
            name: [j48(X, y, test, Path(folder)) for test in held_out(len(y))]
            for name, (X, y) in tables(sys.argv[1]).items()
        }
    Path(__file__).with_name("j48.json").write_text(json.dumps(predictions, indent=1) + "\n")
