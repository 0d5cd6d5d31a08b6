"""The region models, which need whole films and their annotations, so each arm is a full run."""

from pathlib import Path
from typing import NamedTuple

import mammojax
from benchmarks.reproduction.samples import HOLD_OUTS, MIAS
from benchmarks.reproduction.trials import GROUPED, PAPER
from mammojax.config import load_config

CONFIG = "papers/madugula2025"


class RegionRun(NamedTuple):
    path: str
    models: tuple[str, ...]


REGION_RUNS = {"madugula-mias": RegionRun(MIAS, ("rbfnn", "rbfnn_context", "xgboost", "svm"))}
REPEATS = {PAPER: HOLD_OUTS, GROUPED: 1}


def workdir(runs: Path, trial: str, arm: str) -> Path:
    return runs / "regions" / f"{trial}-{arm}"


def run_regions(data: Path, runs: Path) -> None:
    for trial, (path, models) in REGION_RUNS.items():
        for arm, repeats in REPEATS.items():
            if not (workdir(runs, trial, arm) / "predictions.csv").exists():
                config = load_config(CONFIG)
                config.protocol, config.repeats, config.sensitivity = arm, repeats, None
                mammojax.run(config, data / path, workdir(runs, trial, arm), models)
