"""Metrics and their intervals, all derived from a table of predictions."""

from mammojax.evaluation.intervals import Estimate, score_models, score_splits
from mammojax.evaluation.metrics import weighted_metrics

__all__ = ["Estimate", "score_models", "score_splits", "weighted_metrics"]
