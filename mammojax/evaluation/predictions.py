"""The columns that every table of predictions has."""

import numpy as np


def prediction_columns(
    probabilities: np.ndarray,
    classes: list[str],
    positive: str,
    threshold: float | np.ndarray = np.nan,
) -> dict[str, np.ndarray]:
    """`predicted`, `p_<class>` and, given a `threshold` for all or for each, `flagged`."""
    probabilities = probabilities.astype(float)
    columns = {
        "predicted": np.array(classes, object)[probabilities.argmax(axis=1)],
        **{f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)},
    }
    if not np.isnan(threshold).all():
        columns["flagged"] = columns[f"p_{positive}"] >= threshold
    return columns
