"""Made-up deliveries with a known patient: any key position, separator, decoy and name."""

import string
from typing import NamedTuple

import numpy as np
import pandas as pd


class Study(NamedTuple):
    patient: np.ndarray
    labels: np.ndarray
    looks: np.ndarray
    key: list[str]
    decoys: dict[str, list[str]]
    within: list[list[str]]


def word(rng, length=None):
    return "".join(rng.choice(list(string.ascii_lowercase), length or rng.integers(3, 8)))


def patient_keys(rng, count):
    prefix, start = word(rng, rng.integers(1, 4)), rng.choice([0, 1, 101, 5000])
    forms = [
        lambda: [str(n) for n in start + rng.permutation(count)],
        lambda: [f"{n:04d}" for n in start + rng.permutation(count)],
        lambda: [str(n) for n in rng.choice(9000, count, replace=False) + 1000],
        lambda: [str(n) for n in rng.choice(9 * 10**6, count, replace=False) + 10**6],
        lambda: [f"{prefix}{n:03d}" for n in start + rng.permutation(count)],
        lambda: [word(rng, 6).upper() for _ in range(count)],
        lambda: [rng.bytes(8).hex() for _ in range(count)],
    ]
    return forms[rng.integers(len(forms))]()


def study(rng):
    """Labels are random: by patient or, where her samples look alike, perhaps by sample."""
    count, most = rng.integers(20, 120), rng.choice([2, 4, 6, 25])
    sizes = rng.integers(1 + (most == 2), most + 1, count) if rng.random() < 0.7 else [most] * count
    patient = np.repeat(np.arange(count), sizes)
    number = np.concatenate([np.arange(size) for size in sizes])
    are_alike = rng.random() < 0.6
    looks = (
        rng.normal(size=(len(patient), 8)) * 0.5 + are_alike * rng.normal(size=(count, 8))[patient]
    )
    sick = (
        rng.random(len(patient)) if are_alike and rng.random() < 0.3 else rng.random(count)[patient]
    )
    decoys = {
        "age": rng.integers(35, 85, count)[patient],
        "year": rng.integers(2005, 2024, count)[patient],
        "stage": rng.choice(["T1a", "T1b", "T1c", "T2", "T3", "T4"], count)[patient],
        "scanner": rng.choice([word(rng) for _ in range(rng.integers(2, 6))], count)[patient],
        "date": (pd.Timestamp("2015") + pd.to_timedelta(rng.integers(0, 900, count), "D")).strftime(
            str(rng.choice(["%Y%m%d", "%Y-%m-%d"]))
        )[patient],
    }
    within = [[f"{n + 1:03d}" for n in number], [rng.bytes(6).hex() for _ in number]]
    within += [np.array(["LCC", "RCC", "LMLO", "RMLO"])[number % 4].tolist()] * int(most <= 4)
    return Study(
        patient,
        np.where(sick < 0.4, "malignant", "benign"),
        looks,
        np.array(patient_keys(rng, count))[patient].tolist(),
        {name: list(map(str, own)) for name, own in decoys.items() if rng.random() < 0.4},
        [within[n] for n in rng.permutation(len(within))[: rng.integers(1, 3)]],
    )


def paths(rng, made):
    """The class is a folder. Any other part may be one too."""
    parts = [made.key, *made.decoys.values(), *made.within, [word(rng)] * len(made.key)]
    in_name = [rng.random() < 0.7 for _ in parts]
    in_name[1 + len(made.decoys)] = True
    order = rng.permutation(len(parts))
    folders = [parts[n] for n in order if not in_name[n]]
    folders.insert(rng.integers(len(folders) + 1), made.labels)
    stems = map(
        rng.choice(list("_- .")).join, zip(*(parts[n] for n in order if in_name[n]), strict=True)
    )
    return [f"{'/'.join(own)}.png" for own in zip(*folders, stems, strict=True)]


def table(rng, made):
    """The frame, and the names that its decoys have in it."""
    decoys = {word(rng): own for own in made.decoys.values()}
    columns = {word(rng): made.key, **decoys, "diagnosis": made.labels}
    columns |= {f"x_{word(rng)}": own.round(3) for own in made.looks.T}
    frame = pd.DataFrame(columns)[rng.permutation(list(columns))]
    return frame.iloc[rng.permutation(len(frame))] if rng.random() < 0.5 else frame, list(decoys)
