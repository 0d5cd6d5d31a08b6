"""What a clinical paper needs of a run: levels, sites, characteristics, and tables that compile."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from mammojax import run
from mammojax.config import base_config
from mammojax.report.figures.flow import flow_steps
from mammojax.report.studies import study_of
from mammojax.report.tables import latex


@pytest.fixture(scope="module")
def screening(tmp_path_factory):
    """Synthetic: 300 women at three sites, with three views of each breast, and rare cancer."""
    root, rng, rows = (
        tmp_path_factory.mktemp("screening"),
        np.random.default_rng(0),
        np.arange(1800),
    )
    is_sick = rows // 3 % 14 == 0
    table = pd.DataFrame(
        {
            "patient_id": [f"P{own}" for own in rows // 6],
            "laterality": np.where(rows // 3 % 2, "R", "L"),
            "site": np.array(["north", "south", "west"])[rows // 6 % 3],
            "age": np.where(rows < 18, np.nan, rng.integers(40, 80, 300).repeat(6)),
            "texture": rng.normal(1.2 * is_sick).round(4),
            "label": np.where(is_sick, "malignant", "benign"),
        }
    )
    table.to_csv(root / "screening.csv", index=False)
    config = base_config()
    config.protocol, config.data.features = "sites", ("texture", "age")
    config.models.bayes = {"estimator": "GaussianNB"}
    return table, run(config, root / "screening.csv", root / "run")


def test_the_headline_is_per_breast_and_leads_with_what_suits_rare_disease(screening):
    _, results = screening
    breasts = results.predictions.groupby("breast").agg(
        p=("p_malignant", "median"), label=("label", "first"), site=("site", "first")
    )
    truth, found = breasts["label"] == "malignant", results.metrics["per_breast"]
    assert (found["breasts"], found["positives"]) == (600, truth.sum())
    scores = found["models"]["bayes"]
    assert scores["auc"]["value"] == pytest.approx(roc_auc_score(truth, breasts["p"]))
    precision = average_precision_score(truth, breasts["p"])
    assert scores["average_precision"]["value"] == pytest.approx(precision)
    study = study_of(results.metrics)
    assert (
        f"{scores['auc']['value']:.3f}" in study.answer()[0] and "per breast" in study.answer()[0]
    )
    assert study.head.columns[:2] == ("sensitivity_at_90_specificity", "average_precision")
    assert f" & {precision:.3f} & " in (results.workdir / "model_table.tex").read_text()

    areas = {
        site: roc_auc_score(own["label"] == "malignant", own["p"])
        for site, own in breasts.groupby("site")
    }
    by_site = results.metrics["per_site"]
    assert {
        site: own["models"]["bayes"]["auc"]["value"] for site, own in by_site["sites"].items()
    } == pytest.approx(areas)
    assert by_site["spread"]["bayes"]["auc"]["sd"] == pytest.approx(pd.Series(areas).std())
    assert [split["site"] for split in results.metrics["splits"]] == list(areas)


def test_characteristics_predictors_and_bands_describe_the_table(screening):
    table, results = screening
    metrics, sick = results.metrics, table[table["label"] == "malignant"]
    found = metrics["characteristics"]["by_class"]["malignant"]
    assert (found["samples"], found["patients"]) == (len(sick), sick["patient_id"].nunique())
    assert found["measures"]["age"]["median"] == sick["age"].median()
    west = table[table["site"] == "west"]["label"].value_counts().to_dict()
    assert metrics["characteristics"]["by_site"]["west"]["classes"] == west
    assert set(metrics["predictors"]["columns"]) == {"texture", "age"}
    bands = metrics["subgroups"]["age"]
    assert list(bands) == ["under 50", "50 to under 60", "60 to under 70", "70 or more", ""]
    assert bands["50 to under 60"]["samples"] == table["age"].between(50, 59).sum()
    page = (results.workdir / "report.html").read_text()
    assert page.count("with too few samples") == page.count("1 with too few samples") == 1


def test_the_flow_adds_up(screening):
    metrics = screening[1].metrics
    data = metrics["data"] | {"left_out": {"unreadable": 3, "no label": 20}}
    titles = [lines[0] for lines, _ in flow_steps(study_of(metrics | {"data": data}))]
    assert titles == [
        "1,823 samples found",
        "23 left out",
        "1,800 samples included",
        "1,800 samples scored",
    ]


def test_each_figure_is_a_pdf_too(screening):
    figures = list((screening[1].workdir / "figures").glob("*.svg"))
    assert {"flow", "roc", "calibration", "confusion-bayes"} <= {path.stem for path in figures}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures)


@pytest.mark.parametrize("is_rare", [False, True])
def test_the_latex_table_compiles_whatever_the_names(screening, tmp_path, is_rare):
    program = shutil.which(os.environ.get("MAMMOJAX_TEST_LATEX", "pdflatex"))
    if program is None and "MAMMOJAX_TEST_LATEX" not in os.environ:
        pytest.skip("install pdflatex and booktabs, or name it in MAMMOJAX_TEST_LATEX")
    metrics = screening[1].metrics
    signs = " ".join(map(chr, [*range(1, 0x180), 0x2265, 0x3B1, 0x4E73, 0x1F600]))
    scores = metrics["per_breast"]["models"]["bayes"]
    models = dict.fromkeys(["logistic_regression", "*[a]", r"\input{x}%"], scores)
    metrics = metrics | {
        "data": metrics["data"] | {"grouped_by": signs},
        "per_breast": metrics["per_breast"] | {"models": models},
        "rare_disease": is_rare,
    }
    (tmp_path / "table.tex").write_text(latex(metrics), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    words = [program, "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert r"Overfull \hbox" not in done.stdout
    assert (tmp_path / "paper.pdf").exists()
