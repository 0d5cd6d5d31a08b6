"""A synthetic screening study, in which the images and the age each tell part of the answer."""

import numpy as np
import pandas as pd
from pictures import texture, write

from mammojax.config import base_config


def write_study(folder, patients=60, seed=0):
    """Two views of both breasts. A third of the women have a cancer on the left."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        is_sick = patient % 3 == 0
        age = round(rng.normal(52 + 12 * is_sick, 7))
        for side in "LR":
            has_cancer = is_sick and side == "L"
            level = np.clip(rng.normal(80 + 30 * has_cancer, 20), 0, 180)
            for view in ("CC", "MLO"):
                name = f"{rng.integers(16**10):010x}.png"
                image = texture(1000 * seed + len(rows), 32, 32) // 4 + np.uint8(level)
                write(folder / name, image)
                label = "malignant" if has_cancer else "benign"
                rows.append((name, f"P{patient:03d}", side, view, age, label))
    table = pd.DataFrame(rows, columns=["file", "patient_id", "laterality", "view", "age", "label"])
    table.to_csv(folder / "table.csv", index=False)
    return table


def linear_config(**data):
    config = base_config()
    config.folds = 3
    config.data.update(data)
    config.models.linear = {"estimator": "LogisticRegression", "image_size": 16, "C": 0.05}
    return config


def site(seed, shift=0.0, count=150):
    """A synthetic table with two rows for each patient. Every site numbers its patients alike."""
    rng, patient = np.random.default_rng(seed), np.arange(count).repeat(2)
    is_sick = patient % 3 == 0
    values = rng.normal(size=(2 * count, 3)) + is_sick[:, None] + shift
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(
        patient_id=[f"P{number}" for number in patient],
        diagnosis=np.where(is_sick, "malignant", "benign"),
    )
