import shutil

import cv2
import pytest
from outliners import BrightSpots, spots_config, write_scans
from pictures import write
from studies import linear_config

from mammojax import evaluate, run
from mammojax.errors import InputError
from mammojax.models.inspection import own_classifier
from mammojax.models.saving import load_model
from mammojax.report.studies import study_of

pytestmark = pytest.mark.usefixtures("no_report")
TRUST = [BrightSpots]


@pytest.fixture
def public(tmp_path):
    return write_scans(tmp_path / "public", range(12))


@pytest.fixture
def saved(public, tmp_path):
    return run(spots_config(), public, tmp_path / "first").workdir / "models/spots"


@pytest.fixture
def local(public, tmp_path):
    """Patients with two scans each. One scan of p0 is a recompressed public one."""
    root = write_scans(tmp_path / "local", range(102, 126))
    for seed in range(102, 126):
        for path in list(root.glob(f"*/scan{seed}*")):
            (path.parent / f"p{seed % 12}").mkdir(exist_ok=True)
            path.rename(path.parent / f"p{seed % 12}" / path.name)
    write(root / "normal/p0/copy.jpg", cv2.imread(public / "normal/scan0.png", 0), quality=90)
    return root


@pytest.mark.parametrize("protocol", ["grouped", "paper"])
def test_the_group_of_a_duplicate_is_never_tested(saved, local, tmp_path, protocol):
    config = spots_config(start_from=str(saved), protocol=protocol)
    config.test_size = 0.6 if protocol == "paper" else None
    results = run(config, local, tmp_path / "second")
    overlap = {"normal/p0/copy.jpg", "normal/p0/scan108.png", "normal/p0/scan120.png"}
    assert set(results.metrics["start_from"]["not_tested_ids"]) == overlap
    assert overlap.isdisjoint(results.predictions["id"])
    assert "3 sample(s) here duplicate" in " ".join(study_of(results.metrics).answer())
    if protocol == "grouped":
        assert len(results.predictions) == 22
        assert {own["train"] + own["test"] for own in results.metrics["splits"]} == {25}


def test_the_new_model_stands_alone_and_remembers_both_sets(saved, public, tmp_path, monkeypatch):
    monkeypatch.setattr("mammojax.commands.evaluate.write_results", lambda *args: None)
    second, third = (write_scans(tmp_path / f"s{n}", range(n, n + 12)) for n in (30, 60))
    run(spots_config(start_from=str(saved)), second, tmp_path / "second")
    shutil.rmtree(saved)
    model = tmp_path / "second/models/spots"
    classifier = own_classifier(load_model(model, TRUST).pipeline)
    assert (classifier.generation_, classifier.start_from) == (1, None)
    results = evaluate(model, [public, second, third], tmp_path / "external", trust=TRUST)
    assert results.metrics["external"]["left_out"]["duplicates_of_training"] == 24


def test_a_site_that_the_model_knows_only_trains(saved, public, tmp_path):
    new = write_scans(tmp_path / "new", range(30, 42))
    config = spots_config(start_from=str(saved), protocol="sites")
    results = run(config, [public, new], tmp_path / "second")
    assert [(own["site"], own["train"]) for own in results.metrics["splits"]] == [("new", 12)]


def test_another_saved_model_is_another_run(saved, local, tmp_path):
    config = spots_config(start_from=str(saved))
    assert run(config, local, tmp_path / "second").metrics["start_from"]["training_images"] == 12
    other = run(spots_config(), write_scans(tmp_path / "other", range(30, 42)), tmp_path / "third")
    shutil.rmtree(saved)
    shutil.copytree(other.workdir / "models/spots", saved)
    with pytest.raises(InputError, match="the weights differ: start_from"):
        run(config, local, tmp_path / "second")


def test_what_cannot_be_started_from_is_refused(saved, public, tmp_path):
    linear = run(linear_config(), public, tmp_path / "linear").workdir / "models/linear"
    for start, message in (
        (saved, "nothing is left to test on"),
        (tmp_path, "not a saved model"),
        (linear, "cannot be trained further"),
    ):
        with pytest.raises(InputError, match=message):
            run(spots_config(start_from=str(start)), public, tmp_path / "second")
    assert not (tmp_path / "second").exists()
