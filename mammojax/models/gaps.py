"""The cells of a table that tell a model nothing."""

import numpy as np

from mammojax.data.tables.features import Features


def gaps(features: Features) -> np.ndarray:
    """(samples, columns of the schema): whether a cell is empty, or holds an unknown category.

    >>> gaps(Features(np.array([[np.nan, 0, 1], [0, 0, 0]]), {"age": None, "side": ["l", "r"]}))
    array([[ True, False],
           [False,  True]])
    """
    columns, start = [], 0
    for categories in features.schema.values():
        width = 1 if categories is None else len(categories)
        part = features.values[:, start : start + width]
        columns.append(np.isnan(part[:, 0]) if categories is None else ~(part > 0).any(axis=1))
        start += width
    return np.column_stack(columns)
