"""Grouping without ids: `python benchmarks/sweeps.py BUS_UCLM_FOLDER [--best]`.

The scans get random names, so only their pictures can join them. The women are known from the real
names. With --best, that model is scored under duplicates alone, the default grouping and the women.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import print_header, print_row

from mammojax import run
from mammojax.data import load_dataset
from mammojax.data.dataset import merge_groupings

if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    table, rng = pd.read_csv(source / "INFO.csv", sep=";"), np.random.default_rng(0)
    women = pd.factorize(table["Image"].str[:4])[0]
    with TemporaryDirectory() as folder:
        table["path"] = [f"{rng.bytes(6).hex()}.png" for _ in women]
        for name, path in zip(table["Image"], table["path"], strict=True):
            Path(folder, path).symlink_to(source / "images" / name)
        table[["path", "Label"]].to_csv(Path(folder, "list.csv"), index=False)
        dataset = load_dataset(Path(folder, "list.csv"))
        groupings = {
            "Near-duplicates": dataset.duplicates,
            "With neighbouring frames": dataset.groups,
            "Women": merge_groupings(women, dataset.duplicates),
        }
        print_header("Grouping", "Groups", "Pairs joined", "Of one woman", "AUC of best")
        for number, (name, groups) in enumerate(groupings.items()):
            joined, auc = np.triu(groups[:, None] == groups, 1), ""
            if "--best" in sys.argv:
                results = run("best", replace(dataset, groups=groups), Path(folder, f"{number}"))
                auc = f"{results.metrics['models']['best']['auc']['value']:.3f}"
            share = (women[:, None] == women)[joined].mean()
            print_row(name, len(set(groups)), joined.sum(), f"{share:.1%}", auc)
