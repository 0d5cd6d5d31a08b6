import numpy as np
import pytest

from mammojax.data import load_dataset
from mammojax.errors import InputError
from mammojax.selection.splits import assign_folds, inner_split, protocol_splits


def splits_of(dataset, protocol="grouped", folds=5, repeats=1, test_size=None):
    return protocol_splits(dataset, protocol, folds, repeats, test_size, seed=0)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(150, size=400)
    labels = rng.choice(3, 150, p=[0.7, 0.2, 0.1])[groups]
    labels[rng.random(400) < 0.05] = 0
    folds = assign_folds(labels, groups, 5, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    for label in range(3):
        assert np.ptp(np.bincount(folds[labels == label], minlength=5)) <= np.bincount(groups).max()


def test_each_repeat_tests_every_sample_once_in_other_folds(patients, save):
    splits = splits_of(load_dataset(save(patients)), repeats=2)
    for repeat in (splits[:5], splits[5:]):
        assert sorted(np.concatenate([s.test for s in repeat])) == list(range(len(patients)))
    assert not {tuple(s.test) for s in splits[:5]} & {tuple(s.test) for s in splits[5:]}


def test_paper_protocol_prefers_the_ratio_then_the_official_split(patients, save):
    count = len(patients)
    assert len(splits_of(load_dataset(save(patients)), "paper")[0].test) == round(0.2 * count)
    official = load_dataset(save(patients.assign(split=["Test"] * 30 + ["Train"] * (count - 30))))
    assert splits_of(official, "paper")[0].test.tolist() == list(range(30))
    (split,) = splits_of(official, "paper", test_size=0.3)
    assert len(split.test) == round(0.3 * count) == count - len(split.train)
    sick = official.labels == "malignant"
    assert sick[split.test].mean() == pytest.approx(sick.mean(), abs=0.015)


def test_a_class_in_one_group_is_refused(patients, save):
    patients.loc[patients.patient_id == "P001", "diagnosis"] = "normal"
    with pytest.raises(InputError, match=r"no sample of class 'normal'.*1 group"):
        splits_of(load_dataset(save(patients)))


def test_more_folds_than_groups_are_refused(patients, save):
    with pytest.raises(InputError, match="90 groups"):
        splits_of(load_dataset(save(patients)), folds=91)


def test_inner_split_without_groups_goes_by_sample():
    labels = np.arange(100) % 2
    assert len(inner_split(labels, None, 0.2, 0)[1]) == 20


def test_inner_split_holds_nothing_out_rather_than_lose_a_class():
    labels = (np.arange(100) < 10).astype(int)
    fitted, held_out = inner_split(labels, np.arange(100) // 10, 0.2, 0)
    assert (len(fitted), len(held_out)) == (100, 0)
