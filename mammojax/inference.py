"""Using a saved model on new samples."""

from pathlib import Path

import pandas as pd

from mammojax.errors import InputError
from mammojax.estimators.saving import load_model
from mammojax.files import write_csv
from mammojax.results import prediction_columns
from mammojax.training import cache_compilations


def predict(model: str | Path, data: str | Path) -> pd.DataFrame:
    """`id`, `predicted` and `p_<class>` for each sample. Labels are not needed.

    Args:
        model: a run's `models/NAME` folder.
        data: a table with the model's columns in any order; or an image, a folder or a manifest.
    """
    saved = load_model(model)
    ids, inputs = saved.inputs.read(data)
    cache_compilations()
    probabilities = saved.pipeline.predict_proba(inputs)
    columns = prediction_columns(probabilities, saved.classes)
    table = pd.DataFrame({"id": ids, **columns})
    return table.assign(trained_on="synthetic data") if saved.synthetic else table


def predict_to_file(model: str | Path, data: str | Path, out: Path) -> int:
    """Write `predict`'s table, over nothing but an earlier one. Returns the number of rows."""
    if out.exists() and out.stat().st_size:
        with out.open("rb") as existing:
            if not existing.readline().startswith(b"id,predicted,"):
                raise InputError(
                    f"{out}: exists, and is no output of predict. Choose another --out."
                )
    table = predict(model, data)
    write_csv(out, table)
    return len(table)
