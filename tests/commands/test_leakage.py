import numpy as np
import pytest
from pictures import texture, write
from small import quick

from mammojax import run
from mammojax.errors import InputError


def test_shortcuts_score_well_on_labels_that_nothing_can_predict(tmp_path):
    """Each patient has two pictures of one brightness and pattern, and a label drawn by lot."""
    rng = np.random.default_rng(0)
    for patient, label in enumerate(rng.permutation(["benign", "malignant"] * 20)):
        own = np.kron(rng.integers(0, 190, (4, 4), np.uint8), np.ones((8, 8), np.uint8))
        for seed in (2 * patient, 2 * patient + 1):
            write(
                tmp_path / f"data/{label}/w{patient}/{seed}.png", own + texture(seed, 32, 32) // 4
            )
    config = quick("leakage")
    config.folds, config.leakage.copies = 3, ("blur", "noise", "contrast")
    config.models.leakage.update(image_size=16, n_estimators=20, n_jobs=1)
    results = run(config, tmp_path / "data", tmp_path / "run")

    metrics, auc = results.metrics, results.to_frame()["auc"]
    assert (auc[["grouped", "grouped_encoder"]] < 0.7).all()
    assert (auc.filter(like="leaky") > 0.8).all()
    assert metrics["data"]["samples"] == 80
    assert results.predictions.groupby("model")["id"].nunique().eq(80).all()
    for name, arm in metrics["leakage"].items():
        assert arm["leaky"] == name.startswith("leaky") == (metrics["protocols"][name] != "grouped")
        assert (arm["test_with_group_in_training"] > 0) == (
            name in ("leaky_by_image", "leaky_augment_first")
        )
        if arm["leaky"]:
            adds = arm["adds"]["auc"]
            assert adds["low"] < adds["value"] == pytest.approx(auc[name] - auc[arm["control"]])
    assert "Augment, then split (leaky)" in (tmp_path / "run/figures/leakage.svg").read_text()
    assert "the highest of" not in (tmp_path / "run/report.html").read_text()


def test_it_refuses_what_it_cannot_do(tmp_path):
    config = quick("leakage")
    with pytest.raises(InputError, match="takes images"):
        run(config, "wdbc", tmp_path)
    config.leakage.copies = ("melt",)
    with pytest.raises(InputError, match="must list some of flip"):
        run(config, workdir=tmp_path)
