import json
import subprocess
import sys

import pytest


def test_an_unknown_command_is_called_that(cli):
    status, printed = cli("predcit", "--data=wdbc")
    assert status == 1
    assert "unknown command 'predcit'. Did you mean predict?" in printed


@pytest.mark.parametrize("command", [[], ["predict"], ["evaluate"]])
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


def test_only_a_high_verbosity_shows_a_traceback(cli, tmp_path):
    assert "Traceback" in cli("--config=nothing", "--verbosity=1")[1]
    assert "Traceback" not in cli("--config=nothing")[1]
    status, printed = cli(f"--flagfile={tmp_path / 'absent.txt'}")
    assert (status, "absent.txt" in printed, "Traceback" in printed) == (1, True, False)
