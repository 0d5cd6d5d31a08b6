"""A run's results in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mammojax.report import summary
from mammojax.report.methods import run_notes


def print_run(metrics: dict[str, Any], workdir: Path) -> None:
    rows = summary.scores_by_row(metrics)
    table = Table(
        Column("Model", overflow="fold"), box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False
    )
    for metric in summary.HEADLINE:
        table.add_column(summary.title(metric), no_wrap=True)
    for name, scores in rows.items():
        cells = (summary.value_and_interval(scores[metric]) for metric in summary.HEADLINE)
        table.add_row(
            Text(name),
            *(
                Text.assemble((value, "bold"), "\n", (span.replace(" to ", "-"), "dim"))
                for value, span in cells
            ),
        )
    print("", *summary.describe_run(metrics), sep="\n")
    Console().print(table)
    for name, costs in metrics["costs"].items():
        print(f"{name}: {summary.describe_costs(costs)}")
    print(
        "",
        *summary.answer(metrics),
        *metrics["comparisons"]["notes"],
        *run_notes(metrics),
        sep="\n",
    )
    print(f"Report: {workdir / 'report.html'}")
