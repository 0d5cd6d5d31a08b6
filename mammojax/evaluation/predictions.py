"""The columns that every table of predictions has."""

import numpy as np
import pandas as pd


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


def scores_of(rows: pd.DataFrame, positive: str) -> np.ndarray:
    """What ranks the samples: the probability of `positive`, or else a reader's `score`."""
    probabilities = rows[f"p_{positive}"]
    return (probabilities.fillna(rows["score"]) if "score" in rows else probabilities).to_numpy(
        float
    )


def against_rest(rows: pd.DataFrame, classes: list[str], positive: str) -> pd.DataFrame:
    """The same predictions with two classes: `positive`, and `rest_of(positive)`."""
    rest, p = rest_of(positive), rows[f"p_{positive}"]
    is_called = (p > 0.5).where(p.notna(), rows["predicted"] == positive)
    has_call = p.notna() | rows["predicted"].notna()
    return rows.drop(columns=[f"p_{name}" for name in classes if name != positive]).assign(
        label=np.where(rows["label"] == positive, positive, rest),
        predicted=is_called.map({True: positive, False: rest}).where(has_call),
        **{f"p_{rest}": 1 - p},
    )


def rest_of(positive: str) -> str:
    return f"not {positive}"


def without_formula_guards(cells: pd.DataFrame) -> pd.DataFrame:
    """Text cells as they were before `write_csv` kept a spreadsheet from running them."""
    return cells.apply(lambda column: column.str.replace(r"^'(?=[=+\-@\t\r])", "", regex=True))
