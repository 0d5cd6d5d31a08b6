"""The one rule for a verdict, and the one for a training loss that has levelled off."""

from typing import NamedTuple

import numpy as np

REPRODUCED, WITH_A_LEAK = "reproduced", "reproduced only with a leak"
NOT_REPRODUCED, INCONCLUSIVE, NOT_RUN = "not reproduced", "inconclusive", "not run"
VERDICTS = REPRODUCED, WITH_A_LEAK, NOT_REPRODUCED, INCONCLUSIVE, NOT_RUN
# A level loss falls by less than this share of its first value in the last fifth of training.
LEVEL = 0.05


class Score(NamedTuple):
    """A metric with its 95% interval, and what the best constant answer would score."""

    value: float
    low: float
    high: float
    chance: float
    answers_one_class: bool = False


def reaches(score: Score, claim: float) -> bool | None:
    """Whether the claim is within the interval or under it. None if that shows nothing."""
    if score.answers_one_class:
        return None
    if score.high < claim:
        return False
    return True if score.low > score.chance else None


def verdict(claim: float, described: Score | None, leak_free: Score | None) -> str:
    """From the paper's own protocol and from the grouped one. None is an arm that was not run."""
    if leak_free is None:
        return NOT_RUN
    if (honestly := reaches(leak_free, claim)) is not False:
        return REPRODUCED if honestly else INCONCLUSIVE
    if described is None:
        return NOT_RUN
    if (as_described := reaches(described, claim)) is False:
        return NOT_REPRODUCED
    # Two like scores whose intervals end on either side of a claim show no leak.
    return WITH_A_LEAK if as_described and described.value > leak_free.high else INCONCLUSIVE


def last_fall(losses: np.ndarray) -> float:
    """The mean loss of the fourth fifth of training, less that of the last."""
    *_, before, last = np.array_split(losses, min(5, len(losses)))
    return float(before.mean() - last.mean())


def has_levelled(losses: np.ndarray) -> bool:
    return len(losses) >= 5 and abs(last_fall(losses)) < LEVEL * losses[0]
