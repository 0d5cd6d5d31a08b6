"""Array in, array out: the stages from a mammogram to candidate regions and their texture."""

from mammojax.imaging.breast import breast_mask, pectoral_mask
from mammojax.imaging.calcifications import calcification_score
from mammojax.imaging.clustering import (
    Histogram,
    fuzzy_centres,
    fuzzy_objective,
    grey_histogram,
    memberships,
)
from mammojax.imaging.context import CONTEXT_FEATURES, context_features
from mammojax.imaging.filters import median_filter
from mammojax.imaging.growing import Seed, find_seeds, grow_region, threshold_ladder
from mammojax.imaging.segmentation import (
    MOST_REGIONS,
    SHAPE_FEATURES,
    TEXTURE_FEATURES,
    Segmentation,
    segment,
)
from mammojax.imaging.swarm import chicken_swarm, narrowing_swarm
from mammojax.imaging.texture import glcm_features, run_features, texture_features

__all__ = [
    "CONTEXT_FEATURES",
    "MOST_REGIONS",
    "SHAPE_FEATURES",
    "TEXTURE_FEATURES",
    "Histogram",
    "Seed",
    "Segmentation",
    "breast_mask",
    "calcification_score",
    "chicken_swarm",
    "context_features",
    "find_seeds",
    "fuzzy_centres",
    "fuzzy_objective",
    "glcm_features",
    "grey_histogram",
    "grow_region",
    "median_filter",
    "memberships",
    "narrowing_swarm",
    "pectoral_mask",
    "run_features",
    "segment",
    "texture_features",
    "threshold_ladder",
]
