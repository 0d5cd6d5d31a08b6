"""Write docs/reproduction.md from the runs' metrics: `python benchmarks/reproduction.py DATA`.

DATA is laid out like `MAMMOJAX_TEST_DATA`, with MIAS unpacked. Each run has a workdir under
`runs/`, or under a second argument. One that is finished is not repeated.
"""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from papers import PAPERS, Paper, Trial

from mammojax.report.formatting import title, value_and_interval

ROOT = Path(__file__).parents[1]
PROTOCOLS = ("paper", "grouped")
INTRODUCTION = """# Reproduction

Each paper's figure, beside ours under its own split (`paper`) and under the `grouped` protocol,
with 95% intervals and seed 0. A figure reproduces if it lies within our interval under `paper`.
That interval is wide on a small test set, so also compare each accuracy with the majority class's.

Each table is `python main.py --config=papers/NAME --data=PATH` with the options above it, which
state the training budget: it was chosen to fit two CPU cores, and a network may gain from more.
`python benchmarks/reproduction.py DATA` makes the runs and writes this page. BUSI is at half size.
"""


def metrics(paper: Paper, trial: Trial, protocol: str, data: Path, runs: Path) -> dict[str, Any]:
    path = runs / f"{paper.name}-{trial.title.lower()}-{protocol}" / "metrics.json"
    if not path.exists() or trial.reported.keys() - json.loads(path.read_bytes())["models"].keys():
        command = [sys.executable, ROOT / "main.py", f"--config=papers/{paper.name}"]
        command += [f"--data={data / trial.path}", f"--workdir={path.parent}"]
        command += [f"--only={','.join(trial.reported)}", f"--config.protocol={protocol}"]
        subprocess.run([*command, *options(trial)], check=True)
    return json.loads(path.read_bytes())


def options(trial: Trial) -> list[str]:
    return [f"--config.{change}" for change in trial.overrides]


def cell(estimate: dict[str, float]) -> str:
    return "{} ({})".format(*value_and_interval(estimate))


def verdict(reported: float | None, ours: dict[str, float], trial: Trial) -> str:
    if reported is None:
        return ""
    if not trial.same_data:
        return "not tried"
    return (
        "no, ours is higher"
        if reported < ours["low"]
        else "no"
        if reported > ours["high"]
        else "yes"
    )


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def scores(paper: Paper, trial: Trial, runs: list[dict[str, Any]]) -> str:
    rows = []
    for name, reported in trial.reported.items():
        ours = [run["models"][name][paper.metric] for run in runs]
        theirs = "" if reported is None else f"{reported:.3f}"
        rows.append([f"`{name}`", theirs, *map(cell, ours), verdict(reported, ours[0], trial)])
    if paper.metric == "accuracy":
        rows.append(["Majority class", "", *(cell(r["baseline"]["accuracy"]) for r in runs), ""])
    return table([title(paper.metric), "Reported", "`paper`", "`grouped`", "Reproduces"], rows)


def fatty_scores(trial: Trial, runs: list[dict[str, Any]]) -> str:
    rows = []
    for name, reported in (trial.reported_on_fatty or {}).items():
        ours = [run["subgroups"]["density"]["F"]["models"][name]["accuracy"] for run in runs]
        rows.append(
            [f"`{name}`", f"{reported:.3f}", *map(cell, ours), verdict(reported, ours[0], trial)]
        )
    return table(
        ["Accuracy on fatty breasts", "Reported", "`paper`", "`grouped`", "Reproduces"], rows
    )


def section(paper: Paper, data: Path, folder: Path) -> list[str]:
    parts = [f"## {paper.title}", wrapped(f"`configs/papers/{paper.name}.py`. {paper.remark}")]
    for trial in paper.trials:
        runs = [metrics(paper, trial, protocol, data, folder) for protocol in PROTOCOLS]
        (split,) = runs[0]["splits"]
        setting = (
            f"Under `paper`, {split['test_with_group_in_training']} of the {split['test']} test "
            f"samples have their group in training. {' '.join(f'`{o}`' for o in options(trial))}"
        )
        parts += [f"### {trial.title}", wrapped(setting), scores(paper, trial, runs)]
        parts += [fatty_scores(trial, runs)] if trial.reported_on_fatty else []
    return parts


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    data, folder = map(Path, [*sys.argv[1:], "runs"][:2])
    parts = [part for paper in PAPERS for part in section(paper, data, folder)]
    (ROOT / "docs/reproduction.md").write_text(INTRODUCTION + "\n" + "\n\n".join(parts) + "\n")
