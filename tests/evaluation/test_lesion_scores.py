import json

import numpy as np
import pandas as pd
import pytest

from mammojax.data.images.annotations import Annotation, Box, Circle, Lesions
from mammojax.data.images.outlines import Outline
from mammojax.errors import InputError
from mammojax.evaluation.lesions import froc, image_figures, score_lesions
from mammojax.runs.outlining import Reference


def test_weak_regions_leave_the_mask_but_stay_as_marks():
    heat = np.zeros((20, 30))
    heat[2:7, 3:8], heat[12:15, 20:25] = 0.9, 0.6
    outline = Outline.of(heat, presence=0.5, least_score=0.4)
    assert [(own.score, own.found) for own in outline.marks] == [
        (pytest.approx(0.45), True),
        (pytest.approx(0.3), False),
    ]
    np.testing.assert_array_equal(outline.mask(20, 30), heat > 0.7)
    assert outline.marks[0][:6] == pytest.approx((5.5 / 30, 4.5 / 20, 3 / 30, 0.1, 8 / 30, 0.35))
    with pytest.raises(InputError, match="finite"):
        Outline.of(heat * np.nan)


def test_each_shape_is_a_lesion_and_an_image_without_annotation_is_not_judged():
    heat = np.zeros((50, 50))
    heat[8:11, 8:11], heat[12:15, 8:11], heat[40:43, 5:8], heat[30:33, 30:33] = 0.9, 0.8, 0.7, 0.6
    shapes = Annotation(circles=(Circle(20, 45, 16),), boxes=(Box(55, 110, 75, 140),))
    lesions = np.array([Lesions(shapes, 200, 100), None, None])
    spans = np.array([{"benign"}, {"benign"}, {"normal"}])
    outlines = [Outline.of(heat, least_score=0.65)] * 3
    images = image_figures(json.loads(Reference(lesions, spans).judge(outlines, np.arange(3))))
    assert images["annotation"].tolist() == ["shape", "none", "normal"]
    assert images.loc[0, ["lesions", "hits", "false_marks"]].tolist() == [2, 1, 1]
    assert images.loc[2, ["false_marks", "false_lesion"]].tolist() == [3, 1]
    false_marks, hits = froc(images)
    assert (false_marks.tolist(), hits.tolist()) == ([0, 0.5, 1, 2, 2.5], [0, 0.5, 0.5, 0.5, 1])


def test_intervals_resample_groups_and_cover_the_mean():
    rng, covered = np.random.default_rng(0), []
    record = {"annotation": "mask", "lesions": 1, "marks": [], "borders": []}
    for _ in range(40):
        images = image_figures([record | {"dice": own} for own in rng.beta(4, 2, 40)])
        once = images.assign(group=range(40))
        dice = score_lesions(once, 0, False)["dice"]
        covered.append(dice["low"] < 2 / 3 < dice["high"])
    assert np.mean(covered) >= 0.85
    copies = pd.concat([once] * 5, ignore_index=True)
    assert score_lesions(copies, 0, False)["dice"] == pytest.approx(dice)
