"""The Wisconsin tables (Wolberg, Street and Mangasarian; UCI), under one set of column names."""

from dataclasses import replace

import pandas as pd

from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables.sheet import Sheet

_MEASURES = (
    "radius texture perimeter area smoothness compactness concavity concave_points symmetry "
    "fractal_dimension"
).split()
# scikit-learn's names for the diagnostic table's features, and ours, which are Kaggle's.
_DIAGNOSTIC = {
    column_key(theirs.format(measure)): f"{measure}_{ours}"
    for theirs, ours in (("mean {}", "mean"), ("{} error", "se"), ("worst {}", "worst"))
    for measure in _MEASURES
}
_ORIGINAL = (
    "clump_thickness uniformity_of_cell_size uniformity_of_cell_shape marginal_adhesion "
    "single_epithelial_cell_size bare_nuclei bland_chromatin normal_nucleoli mitoses"
).split()
_ORIGINAL_CLASSES = {"2": "benign", "4": "malignant"}


def wdbc_sheet() -> Sheet:
    """The copy of the diagnostic table that ships with scikit-learn."""
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer()
    cells = pd.DataFrame(bunch.data, columns=list(_DIAGNOSTIC.values())).astype("str")
    return Sheet("wdbc", cells.assign(diagnosis=bunch.target_names[bunch.target]), has_header=True)


def name_wisconsin(sheet: Sheet) -> Sheet:
    """Give a Wisconsin table its column and class names; leave any other as it is."""
    cells = sheet.cells
    if not sheet.has_header and cells.shape[1] == 32:
        if cells.iloc[:, 1].str.upper().isin(["M", "B"]).all():
            cells = cells.set_axis(["id", "diagnosis", *_DIAGNOSTIC.values()], axis=1)
    elif not sheet.has_header and cells.shape[1] == 11:
        scores, classes = (set(cells.iloc[:, column].map(value_key)) for column in (1, -1))
        if scores <= {"?", *map(str, range(1, 11))} and classes <= _ORIGINAL_CLASSES.keys():
            cells = cells.set_axis(["id", *_ORIGINAL, "class"], axis=1)

    by_key = {column_key(name): name for name in cells}
    if len(theirs := by_key.keys() & _DIAGNOSTIC.keys()) > len(_DIAGNOSTIC) / 2:
        cells = cells.rename(columns={by_key[key]: _DIAGNOSTIC[key] for key in theirs})
    if by_key.keys() >= {"clump thickness", "class"}:
        codes = cells[by_key["class"]]
        cells = cells.assign(
            **{by_key["class"]: codes.map(lambda c: _ORIGINAL_CLASSES.get(value_key(c), c))}
        )
    return replace(sheet, cells=cells)
