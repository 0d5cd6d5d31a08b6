"""Write docs/reproduction.md from the runs' metrics: `python benchmarks/reproduction.py DATA`.

DATA is a folder laid out like `MAMMOJAX_TEST_DATA`. Finished runs under `runs/` are not repeated.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from mammojax import run
from mammojax.config import load_config
from mammojax.report.summary import value_and_interval

PAGE = Path(__file__).parents[1] / "docs/reproduction.md"
INTRODUCTION = """# Reproduction

Each paper's accuracy, beside ours under its own split (`paper`) and under the `grouped` protocol,
with 95% intervals and seed 0. A figure reproduces if it lies within our interval under `paper`.
`python benchmarks/reproduction.py DATA` writes this page.

The other four papers have not been run yet.
"""


class Paper(NamedTuple):
    config: str
    title: str
    remark: str
    reported: dict[str, float]
    data: dict[str, str]
    """Title -> path under DATA."""


PAPERS = [
    Paper(
        "papers/zaylaa2024",
        "Zaylaa and Kourtian 2024",
        "The paper describes WDBC and a 70/30 split. Its accuracies equal 679, 671, 666 and 665\n"
        "out of 699, the size of the original Wisconsin table, so both tables are run.",
        {"svm": 0.9713, "naive_bayes": 0.9599, "knn": 0.9527, "c45": 0.9513},
        {"WDBC": "wisconsin/wdbc.data", "Original": "wisconsin/breast-cancer-wisconsin.data"},
    )
]


def accuracies(paper: Paper, data: Path, protocol: str) -> dict[str, Any]:
    config = load_config(paper.config)
    config.protocol = protocol
    return {
        name: scores["accuracy"] for name, scores in run(config, data).metrics["models"].items()
    }


def section(paper: Paper, folder: Path) -> str:
    rows = [["Data", "Model", "Reported", "`paper`", "`grouped`", "Reproduces"], ["---"] * 6]
    for title, path in paper.data.items():
        theirs, grouped = (accuracies(paper, folder / path, p) for p in ("paper", "grouped"))
        for name, reported in paper.reported.items():
            ours = (
                "{} ({})".format(*value_and_interval(scores[name])) for scores in (theirs, grouped)
            )
            low, high = theirs[name]["low"], theirs[name]["high"]
            verdict = "no, ours is higher" if reported < low else "no" if reported > high else "yes"
            rows.append([title, f"`{name}`", f"{reported:.3f}", *ours, verdict])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## {paper.title}\n\n`configs/{paper.config}.py`. {paper.remark}\n\n{table}"


if __name__ == "__main__":
    PAGE.write_text(INTRODUCTION + "".join(section(paper, Path(sys.argv[1])) for paper in PAPERS))
