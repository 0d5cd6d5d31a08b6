import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mammojax.cli import main
from mammojax.networks.backbones import BACKBONES, Named, VisionTransformer, sources
from mammojax.platforms import by_platform, is_portable
from mammojax.training.workloads import WORKLOADS, Workload


def check(tmp_path, only):
    out = tmp_path / "report.json"
    return main(["check-device", f"--out={out}", f"--only={only}"]), out.read_text()


def test_a_layer_a_step_and_a_backbone_without_weights_agree(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "downloaded", lambda *_: None)
    monkeypatch.setitem(BACKBONES, "dinov2", Named(VisionTransformer(depth=1), ""))
    status, text = check(tmp_path, "rbf_layer,table_step,backbone")
    report = json.loads(text)
    assert status == 0 and report["passed"] and report["versions"]["jax"] == jax.__version__
    assert "random weights" in report["checks"]["backbone"]["description"]
    assert set(report["checks"]["table_step"]["relative_errors"]) == {"values", "gradients"}
    assert all(own["milliseconds"] > 0 for own in report["checks"].values())
    assert "/" not in text


def test_faults_are_reported_and_stop_no_other_check(tmp_path, monkeypatch, capsys):
    def raising(x):
        raise RuntimeError(f"no driver in {Path.home()}")

    branches = {"right": jnp.abs, "wrong": lambda x: x * 1.01, "nan": lambda x: x * jnp.nan}
    for name, branch in (branches | {"raising": raising}).items():

        def function(x, branch=branch):
            return {"values": by_platform(x, default=jnp.abs, cpu=branch)}

        monkeypatch.setitem(WORKLOADS, name, lambda f=function: Workload("", f, (np.ones(3),)))
    status, text = check(tmp_path, "raising,wrong,nan,right")
    checks = json.loads(text)["checks"]
    assert status == 1 and "raising, wrong, nan" in capsys.readouterr().err
    assert [name for name, own in checks.items() if own["passed"]] == ["right"]
    assert checks["wrong"]["relative_errors"]["values"] == pytest.approx(0.01)
    assert checks["raising"]["raised"] == "RuntimeError" and "driver" not in text
    assert not is_portable()
    assert check(tmp_path, "right")[0] == 0  # Its own report is replaced.


def test_bad_arguments_are_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "report.json").write_text("my notes")
    assert check(tmp_path, "kan_layer") == (1, "my notes")
    assert check(tmp_path, "kan")[0] == 1
    assert "Choose from kan_layer" in capsys.readouterr().err


def test_it_needs_no_image_codec():
    code = "import sys, mammojax.commands.check_device; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"imagecodecs", "pydicom", "sklearn", "grain", "matplotlib"} & set(loaded)
