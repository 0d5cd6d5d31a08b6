import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pictures import texture, write
from playwright.sync_api import expect, sync_playwright
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from mammojax import run
from mammojax.config import base_config
from mammojax.evaluation.curves import net_benefit, reliability

ODD_CLASS, ODD_SITE = r"<i>50%_$\x&{", "=cmd|<u>"
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One model, and fifteen, on a manifest whose names and labels look like markup."""
    root, rng, rows = tmp_path_factory.mktemp("report"), np.random.default_rng(0), []
    for seed in range(60):
        sick, name = seed // 2 % 2 * (seed % 10 > 0), f"+<img src=x onerror=alert({seed})>.png"
        write(root / name, texture(seed) // 2 + np.uint8(20 * sick + rng.integers(50)))
        rows.append(
            (name, ODD_CLASS if sick else "benign", seed // 2, ("north", ODD_SITE)[seed // 30])
        )
    pd.DataFrame(rows, columns=["path", "label", "patient", "site"]).to_csv(
        root / "m.csv", index=False
    )
    config = base_config()
    config.folds, config.data.positive = 2, ODD_CLASS
    for count in range(1, 16):
        entry = {"estimator": "KNeighborsClassifier", "n_neighbors": count, "image_size": 16}
        config.models[f"nearest_neighbours_{count}"] = entry
    one = run(config, root / "m.csv", root / "one", only=["nearest_neighbours_9"])
    return {1: one, 15: run(config, root / "m.csv", root / "fifteen")}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("MAMMOJAX_TEST_BROWSER", "chromium"))
    if program is None and "MAMMOJAX_TEST_BROWSER" not in os.environ:
        pytest.skip("install chromium, or name a browser in MAMMOJAX_TEST_BROWSER")
    assert program, "MAMMOJAX_TEST_BROWSER names no program"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE.split())


@pytest.mark.parametrize("models", [1, 15])
def test_the_page_works_offline_in_a_browser(models, runs, browser):
    results, page, events = (
        runs[models],
        browser.new_page(viewport={"width": 1100, "height": 800}),
        [],
    )
    page.on("request", lambda request: events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda seen: events.append(seen))
    page.goto(address := (results.workdir / "report.html").as_uri())

    auc = results.to_frame()["auc"]
    expect(page.locator("#answer")).to_be_in_viewport()
    expect(page.locator("#answer")).to_contain_text(
        f"{auc.idxmax()} reaches an AUC of {auc.max():.3f}"
    )
    expect(page.locator("#answer")).to_contain_text(ODD_CLASS)
    assert page.locator("#models table").first.locator("tr").count() == models + 3
    assert page.locator("#models .scroll").first.evaluate(
        "own => own.scrollWidth <= own.clientWidth"
    )
    for link in page.locator("nav a").all():
        expect(page.locator(link.get_attribute("href"))).to_be_visible()
    for name in ("roc", "precision-recall", "calibration", "decision"):
        expect(page.locator(f"#{name} .model-{models - 1}").first).to_be_visible()
    expect(page.locator("#errors .pictures").first).to_contain_text("+<img src=x onerror=")
    if models > 1:
        page.locator("#curves label").last.click()
        expect(page.locator("#roc .model-14")).to_have_css("opacity", "1")
        expect(page.locator("#roc .model-0").first).to_have_css("opacity", "0.12")

    page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    expect(page.locator("#sites")).to_contain_text(ODD_SITE)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(LABELS_CUT_OFF) == []
    for width in (1100, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == [address]


LABELS_CUT_OFF = """[...document.querySelectorAll('svg text')].filter(text => {
    const own = text.getBoundingClientRect(), box = text.closest('svg').getBoundingClientRect();
    const beyond = Math.max(box.left - own.left, own.right - box.right, own.bottom - box.bottom);
    return own.width && beyond > 1;
}).map(text => text.textContent)"""


def test_figures_and_tables_are_files_too_with_text_kept_as_text(runs):
    folder = runs[15].workdir
    names = {path.stem for path in (folder / "figures").iterdir()}
    assert names >= {
        "roc",
        "precision-recall",
        "calibration",
        "decision",
        "cost",
        "confusion-nearest_neighbours_1",
    }
    texts = {
        name: "".join(ElementTree.parse(folder / f"figures/{name}.svg").getroot().itertext())
        for name in names
    }
    assert ODD_CLASS in texts["calibration"]

    table = pd.read_csv(folder / "model_table.csv", index_col="model")
    pd.testing.assert_frame_equal(table, runs[15].to_frame())
    predictions = pd.read_csv(folder / "predictions.csv")
    assert predictions["id"].str.startswith("'+").all()
    assert f"'{ODD_SITE}" in set(predictions["site"])
    latex = (folder / "model_table.tex").read_text()
    assert r"\textless{}i\textgreater{}50\%\_\$\textbackslash{}x\&\{" in latex
    assert not re.search(r"(?<!\\)[_$#%]", latex.partition("\n")[2])
    assert rf"nearest\_neighbours\_1 & {table['accuracy'].iloc[0]:.3f} &" in latex


def test_results_show_in_a_notebook(runs):
    results = runs[1]
    auc = f"{results.metrics['models']['nearest_neighbours_9']['auc']['value']:.3f}"
    assert auc in repr(results)
    assert f"<b>{auc}</b>" in results._repr_html_()
    assert "<i>" not in results._repr_html_()


def test_a_patient_takes_the_mean_odds_of_two_views_and_the_worst_label(runs):
    rows = runs[1].predictions.groupby("patient")
    sick, scores = (
        rows["label"].agg(lambda own: ODD_CLASS in set(own)),
        rows[f"p_{ODD_CLASS}"].agg(lambda p: np.log((p + 1e-4) / (1 - p + 1e-4)).mean()),
    )
    found = runs[1].metrics["per_patient"]
    assert (found["patients"], found["positives"]) == (30, sick.sum())
    assert found["models"]["nearest_neighbours_9"]["auc"]["value"] == pytest.approx(
        roc_auc_score(sick, scores), abs=0.01
    )


def test_the_methods_follow_the_config(runs):
    page = (runs[1].workdir / "report.html").read_text()
    for fact in (
        "n_neighbors = 9",
        "16 \u00d7 16 pixels",
        "2-fold",
        "from 30 patients",
        "sensitivity of 0.95",
    ):
        assert fact in page
    assert "n_neighbors = 8" not in page


def test_curves_match_their_definitions():
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    truth = rng.random(2000) < scores**2
    np.testing.assert_allclose(
        reliability(truth, scores, np.arange(2000))[1::-1],
        calibration_curve(truth, scores, n_bins=10),
    )
    for risk, benefit in zip(*net_benefit(truth, scores), strict=True):
        acted = scores >= risk
        assert benefit == pytest.approx(
            (acted & truth).mean() - (acted & ~truth).mean() * risk / (1 - risk)
        )
