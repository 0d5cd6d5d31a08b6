"""The table of models, as a DataFrame and as LaTeX."""

from typing import Any

import pandas as pd

from mammojax.report import summary

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "#$%&_{}"},
        **dict.fromkeys("\n\r\t", " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
    }
)


def metrics_frame(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each model: every metric, headlines first, with its bounds; then the costs."""
    rows = {}
    for name, scores in metrics["models"].items():
        rows[name] = {
            key + suffix: scores[key][part]
            for key in dict.fromkeys([*summary.HEADLINE, *scores])
            for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        } | metrics["costs"].get(name, {})
    table = pd.DataFrame.from_dict(rows, orient="index").astype(float).rename_axis("model")
    return table.assign(data="synthetic") if metrics["data"]["synthetic"] else table


def headline_frame(metrics: dict[str, Any]) -> pd.DataFrame:
    """The headline metrics as text."""
    rows = {
        name: {summary.title(key): summary.in_words(scores[key]) for key in summary.HEADLINE}
        for name, scores in summary.scores_by_row(metrics).items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def latex(metrics: dict[str, Any]) -> str:
    """A table for `\\input`. It needs the package booktabs."""
    lines = [" & ".join(["Model", *map(summary.title, summary.HEADLINE)]) + r" \\", r"\midrule"]
    for name, scores in summary.scores_by_row(metrics).items():
        values, intervals = zip(
            *(summary.value_and_interval(scores[key]) for key in summary.HEADLINE), strict=True
        )
        small = (span and rf"{{\scriptsize {span.replace(' to ', '--')}}}" for span in intervals)
        lines.append(" & ".join([name.translate(_LATEX), *values]) + r" \\[-3pt]")
        lines.append(" & ".join(["", *small]) + r" \\")
    data = metrics["data"] | {
        "name": summary.short_name(metrics["data"]["name"]),
        "notes": [],
        "roles": {},
    }
    caption = " ".join(summary.describe_run(metrics | {"data": data})).translate(_LATEX)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{l{'c' * len(summary.HEADLINE)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )
