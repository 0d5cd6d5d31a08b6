"""A run's results in the terminal."""

import textwrap
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mammojax.report import summary
from mammojax.report.formatting import in_words, title, value_and_interval
from mammojax.report.headline import Headline
from mammojax.report.methods import run_notes
from mammojax.report.outlines import describe_outlines
from mammojax.report.studies import study_of


def print_run(metrics: dict[str, Any], workdir: Path) -> None:
    study = study_of(metrics)
    table = Table(
        Column("Model", overflow="fold"), box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False
    )
    for metric in study.head.columns:
        table.add_column(textwrap.fill(title(metric), 16), no_wrap=True)
    for name, scores in study.head.rows:
        cells = (value_and_interval(scores[metric]) for metric in study.head.columns)
        table.add_row(
            Text(name),
            *(
                Text.assemble((value, "bold"), "\n", (span.replace(" to ", "-"), "dim"))
                for value, span in cells
            ),
        )
    print("", *study.description(), sep="\n")
    Console().print(table)
    for line in _other_levels(study.head) + describe_outlines(metrics):
        print(line)
    for name, costs in metrics["costs"].items():
        print(f"{name}: {summary.describe_costs(costs)}")
    print(
        "",
        *study.answer(),
        *metrics["comparisons"]["notes"],
        *run_notes(metrics),
        sep="\n",
    )
    print(f"Report: {workdir / 'report.html'}")


def _other_levels(head: Headline) -> list[str]:
    """Each model's AUC at the levels that the table does not show, and at each site."""
    parts = {f"per {unit}": block for unit, block in head.levels.items() if unit != head.unit}
    sites = (head.metrics["per_site"] or {}).get("sites", {})
    parts |= {f"at site {name}": own for name, own in sites.items()}
    return [
        f"AUC {where}: "
        + ", ".join(f"{name} {in_words(own['auc'])}" for name, own in part["models"].items())
        for where, part in parts.items()
    ]
