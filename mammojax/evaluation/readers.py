"""A human reader's operating points, and each model's specificity at the same sensitivity."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from mammojax.evaluation.breakdowns import at_level, counts
from mammojax.evaluation.intervals import count_trials, estimate, group_weights, widened
from mammojax.evaluation.outside import Entry
from mammojax.evaluation.outside.readings import BIOPSY_FROM
from mammojax.evaluation.predictions import scores_of
from mammojax.evaluation.ranking import Ranking
from mammojax.evaluation.scoring import Scoring


def score_readers(
    entries: list[Entry], predictions: pd.DataFrame, scoring: Scoring, level: str
) -> dict[str, Any]:
    """For each entry without probabilities: its cuts at `level`, and what BI-RADS 0 changes."""
    positive = scoring.positive

    def combined(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        if level == "sample":
            return rows, scoring.classes
        return at_level(rows, level, scoring.classes, positive)

    readers, (table, _) = {}, combined(predictions)
    models = table[table[f"p_{positive}"].notna()]
    for entry in (own for own in entries if "score" in own.rows):
        own = table[table["model"] == entry.name]
        scores, recall, without_0 = scores_of(own, positive), None, None
        cuts = {name: scores >= value for name, value in list(entry.categories.items())[1:]}
        if entry.is_birads and "0" in entry.categories:
            (recall,) = _operating_points(
                own, [(scores == 0) | (scores >= BIOPSY_FROM)], models, scoring
            )
            graded = predictions["id"].isin(entry.rows["id"][entry.rows["score"] > 0])
            if graded.any():
                rows, classes = combined(predictions[graded])
                without_0 = counts(rows, positive) | {"models": scoring.headlines(rows, classes)}
        points = _operating_points(own, [*cuts.values()], models, scoring) if cuts else []
        readers[entry.name] = {
            "positive_from": entry.positive_from,
            "cuts": [{"at_least": name} | point for name, point in zip(cuts, points, strict=True)],
            "recall": recall,
            "without_0": without_0,
        }
    return readers


@np.errstate(divide="ignore", invalid="ignore")
def _operating_points(
    reader: pd.DataFrame, cuts: list[np.ndarray], models: pd.DataFrame, scoring: Scoring
) -> list[dict[str, Any]]:
    """The operating point of each cut, which says of each of the reader's rows if it is positive.

    A model's threshold is matched to the reader's sensitivity anew in each resample.

    Args:
        reader, models: tables shaped like predictions.csv, of the same samples.
    """
    groups, positive = pd.Index(np.unique(reader["group"])), scoring.positive

    def arrays(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        truth = (rows["label"] == positive).to_numpy()
        return truth, scores_of(rows, positive), groups.get_indexer(rows["group"])

    truth, _, group_of = arrays(reader)
    # A first cut that calls everything gives the size of each class.
    calls = [np.ones(len(reader), bool), *cuts]
    true_calls, false_calls = (
        np.column_stack([np.bincount(group_of, own & kind) for own in calls])
        for kind in (truth, ~truth)
    )
    rankings = defaultdict(list)
    for (name, _), rows in models.groupby(["model", "repeat"], sort=False):
        rankings[name].append(Ranking(*arrays(rows)))

    blocks = []
    for weights in group_weights(len(groups), len(reader), scoring.seed):
        found, false = weights @ true_calls, weights @ false_calls
        matched = [
            np.mean([own.specificities(weights, found[:, 1:]) for own in repeats], axis=0)
            for repeats in rankings.values()
        ]
        blocks.append([found[:, 1:] / found[:, :1], 1 - false[:, 1:] / false[:, :1], *matched])
    sensitivity, specificity, *of_models = np.concatenate(blocks, axis=1).swapaxes(1, 2)
    if scoring.cross_validated:
        of_models = [[widened("specificity", draws) for draws in own] for own in of_models]
    trials = count_trials(reader, positive)
    return [
        {
            "sensitivity": estimate(sensitivity[place], trials["sensitivity"]),
            "specificity": estimate(specificity[place], trials["specificity"]),
            "models": {
                name: {
                    "specificity": estimate(own[place], trials["specificity"]),
                    "specificity_over_reader": estimate(own[place] - specificity[place]),
                }
                for name, own in zip(rankings, of_models, strict=True)
            },
        }
        for place in range(len(cuts))
    ]
