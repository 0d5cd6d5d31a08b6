import json

import numpy as np
import pandas as pd
from pictures import texture, write, write_all, write_dicom
from small import quick

from mammojax import run
from mammojax.audit import audit


def test_audit_finds_each_kind_of_fault(tmp_path, cli):
    data = write_all(
        tmp_path / "data", ["train/benign/<i>.png", "train/malignant/2.png", "test/benign/3.png"]
    )
    write(data / "test/malignant/copy.png", np.fliplr(texture(0)))
    write(data / "train/benign/blank.png", np.zeros((9, 9), np.uint8))
    (data / "train/benign/bad.png").write_text("junk")
    arguments = ("audit", f"--data={data}", f"--workdir={tmp_path / 'out'}")
    for _ in range(2):
        status, printed = cli(*arguments)
        assert status == 0
    assert "bad.png" in printed

    findings = json.loads((tmp_path / "out/audit.json").read_text())
    assert findings["data"]["classes"] == {"benign": 3, "malignant": 2}
    assert findings["conflicting_labels"] == [
        {"train/benign/<i>.png": "benign", "test/malignant/copy.png": "malignant"}
    ]
    assert findings["official_split"]["test_with_group_in_training"] == ["test/malignant/copy.png"]
    assert (findings["blank"], len(findings["unreadable"])) == (["train/benign/blank.png"], 1)
    samples = pd.read_csv(tmp_path / "out/samples.csv")
    assert (list(samples), samples["group"].nunique()) == (["id", "label", "group", "fold"], 4)
    page = (tmp_path / "out/report.html").read_text()
    assert (page.count("<img"), page.count("<i>")) == (2, 0)

    status, printed = cli("--config=cnn", f"--data={data}", f"--workdir={tmp_path / 'run'}")
    assert (status, (tmp_path / "run").exists()) == (1, False)
    assert "bad.png" in printed


def test_audit_of_a_table_leaves_other_outputs_alone(patients, save, tmp_path, cli):
    assert cli("audit", f"--data={save(patients)}", f"--workdir={tmp_path}")[0] == 0
    counts = json.loads((tmp_path / "audit.json").read_text())["patients"]
    assert counts["by_class"] == {"benign": 60, "malignant": 30}
    assert "would be overwritten" in cli("audit", "--data=wdbc", f"--workdir={tmp_path}")[1]


def test_nothing_from_a_dicom_header_reaches_an_output(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("MAMMOJAX_CACHE", str(tmp_path / "out/cache"))
    for seed in range(12):
        path = tmp_path / f"data/{'benign' if seed < 6 else 'malignant'}/{seed}.dcm"
        write_dicom(path, texture(seed), 8, PatientID=f"SECRET{seed // 2}", PatientName="SECRET^X")
    data = f"--data={tmp_path / 'data'}"
    small = [
        f"--config.{key}" for key in ("folds=2", "models.cnn.image_size=16", "models.cnn.epochs=1")
    ]
    outputs = [
        cli("audit", data, f"--workdir={tmp_path / 'out/audit'}"),
        cli("--config=cnn", data, f"--workdir={tmp_path / 'out/run'}", *small),
    ]
    assert [status for status, _ in outputs] == [0, 0]
    assert "in 6 groups, by patient" in outputs[1][1]
    files = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"SECRET" in content for content in [*files, str(outputs).encode()])


def test_the_folds_of_an_audit_are_a_runs_and_can_be_given_back(
    patients, save, tmp_path, no_report
):
    data, config = save(patients), quick("classical", only=["naive_bayes"])
    audit(data, tmp_path / "audit", seed=3, folds=4)
    samples = pd.read_csv(tmp_path / "audit/samples.csv", dtype={"id": str}, index_col="id")

    def folds(workdir):
        return run(config, data, tmp_path / workdir).predictions.set_index("id")["fold"].to_dict()

    config.seed, config.folds = 3, 4
    assert folds("seeded") == samples["fold"].to_dict()
    config.seed, config.folds, config.data.fold = 0, 2, str(tmp_path / "audit/samples.csv")
    assert folds("given") == samples["fold"].to_dict()
