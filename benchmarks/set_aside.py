"""The third of each image set that the choices behind `configs/best.py` never saw."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mammojax.data import Dataset, load_dataset


def set_aside(dataset: Dataset, forced: np.ndarray | None = None) -> np.ndarray:
    """Whether each sample is set aside: the groups of `forced`, then seeded ones up to a third."""
    if dataset.patients is None and dataset.inputs.has_images:
        # The third was drawn from the groups of near-duplicates, and must stay the same.
        dataset = replace(dataset, groups=dataset.duplicates)
    groups, first = np.unique(dataset.groups, return_index=True)
    chosen = np.isin(groups, [] if forced is None else dataset.groups[forced])
    order = np.random.default_rng(2027).permutation(len(groups))
    for label in dataset.classes:
        of_class = dataset.labels[first] == label
        missing = max(0, round(of_class.sum() / 3) - (chosen & of_class).sum())
        chosen[order[(of_class & ~chosen)[order]][:missing]] = True
    return np.isin(dataset.groups, groups[chosen])


def in_breastmnist_test(busi: Dataset, breastmnist: Path) -> np.ndarray:
    """The rows of BUSI that BreastMNIST's test images were made from: their best correlates."""
    small = load_dataset(breastmnist)
    ours, theirs = (np.asarray(d.inputs.resized(28)).reshape(len(d), -1) for d in (busi, small))
    theirs = theirs[small.official_split == "test"]
    return np.corrcoef(theirs, ours)[: len(theirs), len(theirs) :].argmax(axis=1)
