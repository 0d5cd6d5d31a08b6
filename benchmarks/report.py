"""From finished folds to every output: `python benchmarks/report.py`.

The models are trained on generated features first. The time is that of the same command again, in
a new process: start-up, reading the data, all metrics with 2,000 resamples, the paired comparisons,
each level, site and subgroup, the figures, the page and the tables.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import print_header, print_row, print_setting
from scaling import measure

from mammojax import run
from mammojax.data import Dataset
from mammojax.data.tables.feature_file import write_feature_file
from mammojax.data.tables.features import Features

# Samples, classes, subgroup columns, models, and whether it is a screening study.
CASES = (
    (1_000, 2, 0, 15, False),
    (10_000, 2, 0, 15, False),
    (10_000, 3, 3, 15, False),
    (55_000, 2, 6, 3, True),
)
CONFIG = """
from mammojax.config import base_config

def get_config():
    config = base_config()
    for n in range(MODELS):
        config.models[f"model_{n}"] = {"estimator": "GaussianNB", "var_smoothing": 2**n / 1e3}
    return config
"""


def write_data(path: Path, samples: int, classes: int, subgroups: int, is_screening: bool) -> None:
    """A screening study has two sites, exams of four views, and cancer in 2% of the breasts."""
    rng, rows = np.random.default_rng(0), np.arange(samples)
    grade = rng.integers(classes, size=samples // 2)[rows // 2]
    patients, levels = rows // 2, dict[str, Any]()
    if is_screening:
        grade = (rng.random(samples // 2) < 0.02).astype(int)[rows // 2]
        patients = rows // 4 * 9 // 10
        sites = np.array(["north", "south"], object)[patients % 2]
        levels = {"breasts": rows // 2, "exams": rows // 4, "sites": sites}
    values = (rng.normal(size=(samples, 8)) + 0.5 * grade[:, None]) * np.geomspace(0.1, 1, 8)
    dataset = Dataset(
        name="generated",
        inputs=Features(values, {}),
        ids=rows.astype(str),
        labels=np.array(["normal", "benign", "malignant"][-classes:], object)[grade],
        groups=patients,
        grouped_by="patient",
        patients=patients,
        originals=rows,
        official_split=np.full(samples, ""),
        positive="malignant",
        subgroups={f"subgroup {n}": rng.choice(list("ABCD"), samples) for n in range(subgroups)},
        synthetic=True,
        **levels,
    )
    write_feature_file(path, dataset, values, "generated")


if __name__ == "__main__":
    print_setting()
    print_header("Samples", "Classes", "Subgroup columns", "Models", "Levels", "Seconds")
    for samples, classes, subgroups, models, is_screening in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            config, data, workdir = (Path(scratch, name) for name in ("c.py", "data.npz", "run"))
            config.write_text(CONFIG.replace("MODELS", str(models)))
            write_data(data, samples, classes, subgroups, is_screening)
            run(config, data, workdir)
            words = [f"--config={config}", f"--data={data}", f"--workdir={workdir}"]
            seconds = measure(words, Path(scratch, "cache"))[0]
            levels = "breast, exam, patient, site" if is_screening else "patient"
            print_row(samples, classes, subgroups, models, levels, f"{seconds:.1f}")
