"""The library's grouped folds, for scikit-learn's searches and calibration."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from mammojax.selection.splits import inner_folds


class GroupedFolds(BaseCrossValidator):
    """Stratified folds that keep groups whole. During a run, it fails if it gets no groups."""

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, folds: int = 5, seed: int = 0) -> None:
        self.folds = folds
        self.seed = seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.folds

    def _iter_test_masks(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[np.ndarray]:
        fold_of = inner_folds(np.asarray(y), groups, self.folds, self.seed)
        return (fold_of == fold for fold in np.unique(fold_of))
