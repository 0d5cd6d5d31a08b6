"""Predictions that mammojax did not make: a file's, and a human reader's."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Entry:
    """One model or reader of a comparison.

    Attributes:
        source: where it came from, in words.
        rows: `id`, `repeat`, and either `p_<class>` columns, or a `score` and perhaps whether
            each sample `is_called` positive.
        categories: the score of each category of an ordinal reading, from the lowest up.
        positive_from: the lowest category that counts as a positive reading, if one does.
    """

    name: str
    source: str
    rows: pd.DataFrame
    categories: dict[str, float] = field(default_factory=dict)
    positive_from: str | None = None
    is_birads: bool = False
