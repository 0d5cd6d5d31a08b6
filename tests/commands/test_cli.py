import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mammojax.data import load_dataset


def test_an_unknown_command_is_called_that(cli):
    status, printed = cli("predcit", "--data=wdbc")
    assert status == 1
    assert "unknown command 'predcit'. Did you mean predict?" in printed


@pytest.mark.parametrize("command", [[], ["predict"], ["compare"]])
def test_help_loads_nothing_heavy(command):
    script = (
        "import atexit, sys; from mammojax.cli import main; "
        "atexit.register(lambda: print({'jax', 'numpy', 'pandas'} & set(sys.modules))); main()"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *command, "--help"], text=True)
    assert "--flagfile" in printed
    assert printed.endswith("set()\n")


@pytest.mark.usefixtures("no_report")
def test_a_flag_file_holds_any_flag_and_later_ones_win(cli, save, tmp_path):
    lines = "# Quick.\n--config=classical\n--only=naive_bayes\n--config.folds=2\n--config.seed=3\n"
    words = f"--flagfile={save(lines, 'flags.txt')}", "--config.seed=4"
    status, quiet = cli(*words, f"--workdir={tmp_path / 'a'}", "--verbosity=-1")
    config = json.loads((tmp_path / "a/config.json").read_text())["config"]
    assert (status, config["folds"], config["seed"]) == (0, 2, 4)
    assert "split 1 of 2" not in quiet
    assert "split 1 of 2" in cli("run", *words, f"--workdir={tmp_path / 'b'}")[1]


def test_compare_takes_runs_and_columns(cli, patients, save, tmp_path):
    patients["reading"] = (patients["shape"] + patients["texture"]).clip(1, 5).round().astype(int)
    words = "--config=classical", "--only=naive_bayes", "--config.data.ignore=reading"
    cli(*words, f"--data={save(patients)}", f"--workdir={tmp_path / 'run'}")
    assert (
        cli("compare", tmp_path / "run", "--column=reading", f"--workdir={tmp_path / 'c'}")[0] == 0
    )
    auc = json.loads((tmp_path / "c/metrics.json").read_text())["models"]["reading"]["auc"]["value"]
    assert auc == pytest.approx(roc_auc_score(patients["diagnosis"], patients["reading"]))


def test_features_exports_the_pooled_tokens_of_best(cli, seeded_weights, scans, tmp_path):
    key, out = "--config.models.best", tmp_path / "best.npz"
    words = (
        f"{key}.image_size=32",
        f"{key}.tile_size=28",
        f"{key}.weights={seeded_weights('dinov2')}",
    )
    assert cli("features", "--config=best", f"--data={scans}", f"--out={out}", *words)[0] == 0
    exported = load_dataset(out)
    # The class token, and the maximum and mean of two layers' tissue tokens.
    assert exported.inputs.values.shape == (48, 5 * 384)
    assert len(np.unique(exported.inputs.values, axis=0)) == 48
    assert exported.groups.tolist() == load_dataset(scans).groups.tolist()


def test_only_a_high_verbosity_shows_a_traceback(cli, tmp_path):
    assert "Traceback" in cli("--config=nothing", "--verbosity=1")[1]
    assert "Traceback" not in cli("--config=nothing")[1]
    (tmp_path / "flags.txt").write_text("--config=kan", encoding="utf-16")
    assert "no UTF-8 text file" in cli(f"--flagfile={tmp_path / 'flags.txt'}")[1]
    status, printed = cli(f"--flagfile={tmp_path / 'absent.txt'}")
    assert (status, "absent.txt" in printed, "Traceback" in printed) == (1, True, False)
