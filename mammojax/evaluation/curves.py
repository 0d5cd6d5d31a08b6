"""The points and intervals of the report's curves."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from mammojax.evaluation.intervals import group_weights
from mammojax.evaluation.ranking import Ranking

RISKS = np.linspace(0.01, 0.9, 90)
_FEWEST_IN_A_BIN = 5
_BAND_RESAMPLES = 500


class Interval(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def net_benefit(
    truth: np.ndarray, scores: np.ndarray, risks: np.ndarray = RISKS
) -> tuple[np.ndarray, np.ndarray]:
    """Vickers and Elkin's decision curve: true positives, less false ones at the risk's odds."""
    true, false = (
        len(own) - np.searchsorted(np.sort(own), risks) for own in (scores[truth], scores[~truth])
    )
    return risks, (true - false * risks / (1 - risks)) / len(truth)


@np.errstate(divide="ignore", invalid="ignore")
def reliability(
    truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, by_quantile: bool = False
) -> Interval:
    """The mean probability and the share of positives, in bins that are not nearly empty.

    The interval is Clopper and Pearson's, at the sample size that the groups' variance implies.
    """
    steps = np.linspace(0, 1, 11 if len(truth) >= 1000 else 6)[1:-1]
    bins = np.searchsorted(np.quantile(scores, steps) if by_quantile else steps, scores)
    samples = pd.DataFrame({"size": 1, "hits": truth, "p": scores})
    clusters = samples.groupby([bins, groups]).sum()
    sums = clusters.groupby(level=0).sum()
    share = sums["hits"] / sums["size"]
    residuals = clusters["hits"] - clusters["size"].mul(share, level=0)
    variance = (residuals**2).groupby(level=0).sum() / sums["size"] ** 2
    size = (share * (1 - share) / variance).fillna(clusters.groupby(level=0).size())
    size = size.clip(upper=sums["size"])
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits > 0, betaincinv(hits, misses + 1, 0.025), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 0.975), 1)
    points = np.array([sums["p"] / sums["size"], share, low, high])
    return Interval(*points[:, sums["size"] >= _FEWEST_IN_A_BIN])


def roc_band(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0) -> Interval:
    """The sensitivity at each false positive rate, and its pointwise 95% interval by group."""
    rates, (group_of, names) = np.linspace(0, 1, 101), pd.factorize(groups)
    ranking = Ranking(truth, scores, group_of)
    blocks = group_weights(len(names), len(truth), seed, _BAND_RESAMPLES)
    draws = np.vstack([ranking.sensitivities(weights, rates) for weights in blocks])
    return Interval(rates, draws[0], *np.nanpercentile(draws, [2.5, 97.5], axis=0))
