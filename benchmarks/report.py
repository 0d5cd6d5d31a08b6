"""From finished folds to every output: `python benchmarks/report.py`.

Fifteen models are trained on generated features first. The time is that of the same command again,
in a new process: start-up, reading the data, all metrics with 2,000 resamples, the 105 paired
comparisons, each subgroup, the patients, the figures, the page and the tables.
"""

import tempfile
from pathlib import Path

import numpy as np
from common import print_header, print_row, print_setting
from scaling import measure

from mammojax import run
from mammojax.data import Dataset
from mammojax.data.tables.feature_file import write_feature_file
from mammojax.data.tables.features import Features

# Samples, classes and subgroup columns.
SHAPES = ((1_000, 2, 0), (10_000, 2, 0), (10_000, 3, 3))
CONFIG = """
from mammojax.config import base_config

def get_config():
    config = base_config()
    for n in range(15):
        config.models[f"model_{n}"] = {"estimator": "GaussianNB", "var_smoothing": 2**n / 1e3}
    return config
"""


def write_data(path: Path, samples: int, classes: int, subgroups: int) -> None:
    rng, rows = np.random.default_rng(0), np.arange(samples)
    grade = rng.integers(classes, size=samples // 2)[rows // 2]
    values = (rng.normal(size=(samples, 8)) + 0.5 * grade[:, None]) * np.geomspace(0.1, 1, 8)
    dataset = Dataset(
        name="generated",
        inputs=Features(values, {}),
        ids=rows.astype(str),
        labels=np.array(["normal", "benign", "malignant"][-classes:], object)[grade],
        groups=rows // 2,
        grouped_by="patient",
        patients=rows // 2,
        originals=rows,
        official_split=np.full(samples, ""),
        positive="malignant",
        subgroups={f"subgroup {n}": rng.choice(list("ABCD"), samples) for n in range(subgroups)},
        synthetic=True,
    )
    write_feature_file(path, dataset, values, "generated")


if __name__ == "__main__":
    print_setting()
    print_header("Samples", "Classes", "Subgroup columns", "Seconds")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            config, data, workdir = (Path(scratch, name) for name in ("c.py", "data.npz", "run"))
            config.write_text(CONFIG)
            write_data(data, *shape)
            run(config, data, workdir)
            words = [f"--config={config}", f"--data={data}", f"--workdir={workdir}"]
            print_row(*shape, f"{measure(words, Path(scratch, 'cache'))[0]:.1f}")
