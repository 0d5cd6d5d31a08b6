"""Recognising a model's training rows in another table, also after rounding, without keeping them.

A row leaves a hash, and a few coarse sums of its values: at most one for two columns, too few to
solve for the row. Rounding moves a sum by a known amount at most, within which a copy must lie.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

_MOST_SUMS = 8
# Sums have a spread near 1, and are kept in steps of this.
_SUM_STEP = 2.0**-10
# What saving a value as float32 may change, as a share of it.
_SINGLE_PRECISION = 2e-7
_MOST_DIGITS = 12
# Matching rows are copies when chance would give so many less often than this.
_CHANCE = 0.001
_NOTABLE_CHANCE = 0.01
# The chance of a match is judged on this many training rows, from the few nearest misses.
_ROWS_TRIED, _NEAREST = 500, 20


class Copies(NamedTuple):
    """Whether each sample copies a training sample, and what the search could not settle."""

    found: np.ndarray
    caveats: list[str]


def row_fingerprints(values: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    hashes = _hashes(values)
    holders = pd.Series(groups).groupby(hashes).transform("nunique")
    known = np.ma.masked_invalid(values)
    steps, relative_steps = (
        _last_place(own, axis=0)[0] for own in (values, values / _units(values))
    )
    kept = {
        "hashes": hashes,
        "twin_share": np.array((holders > 1).mean()),
        "steps": steps,
        "relative_steps": relative_steps,
        "centres": known.mean(axis=0).filled(0),
        "weights": _weights(known.std(axis=0).filled(0), steps),
    }
    sums = np.round(_sums(values, kept) / _SUM_STEP) * _SUM_STEP
    order = np.argsort(sums[:, 0])
    return kept | {"sums": sums[order].astype(np.float32), "sum_groups": groups[order]}


def find_row_copies(kept: Mapping[str, np.ndarray], values: np.ndarray) -> Copies:
    """The rows of `values` that repeat one behind the `row_fingerprints` beyond chance."""
    equal = np.isin(_hashes(values), kept["hashes"])
    # Different patients often share a few coarse scores, as the training rows then did.
    found = equal & _is_beyond_chance(equal, float(kept["twin_share"]))
    caveats, matches = [], equal.copy()
    if "sums" not in kept:
        caveats.append(
            "This model can recognise only exact copies of its training rows, not rounded ones. "
            "Train it again to check for those."
        )
    elif kept["weights"].any() and len(rest := np.flatnonzero(~found)):
        margins = _margins(values, kept)[rest]
        near = _has_match(_sums(values[rest], kept), margins, kept["sums"])
        matches[rest] |= near
        if near.any():
            chance = _chance_of_match(kept, margins)
            found[rest] = near & _is_beyond_chance(matches, chance)
            if found[rest].any() and chance > _NOTABLE_CHANCE:
                caveats.append(
                    f"The values are so coarse that about {chance:.0%} of new rows would pass for "
                    "duplicates too."
                )
    if doubtful := (matches & ~found).sum():
        caveats.append(
            f"{doubtful} row(s) match a training row, but with values this coarse chance explains "
            "that, so they were scored. A few of them could still be copies."
        )
    return Copies(found, caveats)


def _is_beyond_chance(matches: np.ndarray, chance: float) -> bool:
    return bool(stats.binom.sf(matches.sum() - 1, len(matches), chance) < _CHANCE)


def _hashes(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        rows = np.nan_to_num(values.astype(np.float32), nan=np.inf) + np.float32(0)  # No -0.
    digests = b"".join(hashlib.sha256(row.tobytes()).digest()[:8] for row in rows)
    return np.frombuffer(digests, "<u8")


def _weights(spreads: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(columns, sums). All zero where rounding has nothing to change, or a sum would bare a value.

    Columns of like spread share a sum, so that rounding which wipes out the small ones spares the
    other sums. Whole numbers join every sum: in one of their own they could be guessed.
    """
    varying = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]
    whole, fractional = varying[steps[varying] >= 1], varying[steps[varying] < 1]
    count = min(len(fractional), len(varying) // 2, _MOST_SUMS)
    weights = np.zeros((len(spreads), max(1, count)))
    if count:
        rng = np.random.default_rng(0)
        for own, block in zip(weights.T, np.array_split(fractional, count), strict=True):
            columns = np.append(block, whole)
            draws = rng.uniform(0.5, 1, len(columns)) * rng.choice([-1, 1], len(columns))
            own[columns] = draws / np.linalg.norm(draws) / spreads[columns]
    return weights


def _sums(values: np.ndarray, kept: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.nan_to_num(values - kept["centres"]) @ kept["weights"]


def _margins(values: np.ndarray, kept: Mapping[str, np.ndarray]) -> np.ndarray:
    """(rows, sums): how far each sum can have moved, if either table was rounded or cut short.

    Columns may have been rounded, or single rows; to decimal places, or to significant digits.
    """
    units = _units(values)
    old = np.maximum(kept["steps"], kept["relative_steps"] * units)
    new = np.zeros(values.shape)
    for axis in (0, 1):
        new = np.maximum(new, _last_place(values, axis))
        new = np.maximum(new, _last_place(values / units, axis) * units)
    lost = np.where(np.isclose(new, old, atol=0), 0, np.maximum(new, old))
    lost += _SINGLE_PRECISION * np.abs(values)
    return np.nan_to_num(lost) @ np.abs(kept["weights"]) + _SUM_STEP


def _units(values: np.ndarray) -> np.ndarray:
    """The worth of each value's first digit."""
    return 10 ** np.floor(np.log10(np.fmax(np.abs(values), 1e-30)))


def _last_place(values: np.ndarray, axis: int) -> np.ndarray:
    """The worth of the last decimal that any value along `axis` needs: 1, 0.1, 0.01 and so on."""
    sizes = np.abs(np.nan_to_num(values))
    places = np.zeros_like(sizes.sum(axis, keepdims=True))
    tolerance = _SINGLE_PRECISION * sizes
    for digits in range(_MOST_DIGITS):
        is_round = np.abs(sizes.round(digits) - sizes) <= tolerance
        places[is_round.all(axis, keepdims=True) & (places == 0)] = 10.0**-digits
        if places.all():
            break
    return places


def _has_match(sums: np.ndarray, margins: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`known` is in the order of its first column."""
    starts = np.searchsorted(known[:, 0], sums[:, 0] - margins[:, 0], "left")
    ends = np.searchsorted(known[:, 0], sums[:, 0] + margins[:, 0], "right")
    return np.array(
        [
            (np.abs(known[start:end] - own) <= margin).all(axis=1).any()
            for own, margin, start, end in zip(sums, margins, starts, ends, strict=True)
        ]
    )


def _chance_of_match(kept: Mapping[str, np.ndarray], margins: np.ndarray) -> float:
    """How often a training row, within such margins, matches one of another group.

    Matches too rare to be seen are extrapolated from the nearest misses, as a power law.
    """
    rng, sums, groups = np.random.default_rng(0), kept["sums"], kept["sum_groups"]
    tried = rng.permutation(len(sums))[:_ROWS_TRIED]
    distances = np.sort(
        [
            (np.abs(sums - sums[row]) / margin).max(axis=1)[groups != groups[row]].min(initial=1e30)
            for row, margin in zip(tried, rng.choice(margins, len(tried)), strict=True)
        ]
    )
    misses = distances[distances > 1][:_NEAREST]
    if not len(misses):
        return 1.0
    power = 1 / max(np.log(misses[-1] / misses).mean(), 1 / sums.shape[1])
    return min(1.0, ((distances <= 1).sum() + len(misses) * misses[-1] ** -power) / len(tried))
