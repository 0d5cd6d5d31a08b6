"""The table of models, as a DataFrame and as LaTeX."""

import textwrap
import unicodedata
from typing import Any

import pandas as pd

from mammojax.evaluation.levels import LEVELS
from mammojax.evaluation.metrics import HEADLINE
from mammojax.report.formatting import in_words, short_name, title, value_and_interval
from mammojax.report.studies import study_of

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\u2265": r"$\geq$",
        "\u2264": r"$\leq$",
    }
)
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_LETTERS = "\u00df\u00c6\u00e6\u00d8\u00f8\u0131\u0141\u0142\u0152\u0153"
_SIGNS = "\u2013\u2014\u2018\u2019\u2264\u2265"


def metrics_frame(metrics: dict[str, Any]) -> pd.DataFrame:
    """A row for each model: every metric, headlines first, with its bounds; then the costs.

    Those of breasts, exams and patients have names such as `auc_per_breast`.
    """
    rows, levels = {}, [f"per_{level}" for level in LEVELS if metrics[f"per_{level}"]]
    for name, own in metrics["models"].items():
        scores = own | {
            f"{key}_{level}": estimate
            for level in levels
            for key, estimate in metrics[level]["models"][name].items()
        }
        rows[name] = {
            key + suffix: scores[key][part]
            for key in dict.fromkeys([*HEADLINE, *scores])
            for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        } | metrics["costs"].get(name, {})
    table = pd.DataFrame.from_dict(rows, orient="index").astype(float).rename_axis("model")
    return table.assign(data="synthetic") if metrics["data"]["synthetic"] else table


def headline_frame(metrics: dict[str, Any]) -> pd.DataFrame:
    """The headline metrics as text."""
    head = study_of(metrics).head
    cells = [[in_words(scores[key]) for key in head.columns] for _, scores in head.rows]
    columns = pd.Index(map(title, head.columns), name=head.per.strip() or None)
    return pd.DataFrame(cells, [name for name, _ in head.rows], columns)


def latex(metrics: dict[str, Any]) -> str:
    """A table for `\\input`. It needs the package booktabs."""
    study = study_of(metrics)
    columns = study.head.columns
    headings = (r"\\".join(textwrap.wrap(_escaped(title(key)), 16)) for key in columns)
    lines = [
        " & ".join(["Model", *(rf"\shortstack{{{own}}}" for own in headings)]) + r" \\",
        r"\midrule",
    ]
    for name, scores in study.head.rows:
        values, intervals = zip(*(value_and_interval(scores[key]) for key in columns), strict=True)
        small = (span and rf"{{\scriptsize {span.replace(' to ', '--')}}}" for span in intervals)
        lines.append(" & ".join([_escaped(name), *values]) + r" \\[-3pt]")
        lines.append(" & ".join(["", *small]) + r" \\")
    data = metrics["data"] | {"name": short_name(metrics["data"]["name"]), "notes": [], "roles": {}}
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_escaped(' '.join(study.description(data)))}}}",
            rf"\begin{{tabular}}{{l{'c' * len(columns)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def _escaped(text: str) -> str:
    """Text that pdfLaTeX's default fonts can set. Any other character shows as its code point."""

    def settable(sign: str) -> str:
        if sign.isascii():
            return sign if sign.isprintable() else " "
        base, *accents = list(unicodedata.normalize("NFD", sign))
        is_accented = base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS
        is_known = (is_accented and sign < "\u0180") or sign in _LETTERS + _SIGNS
        return sign if is_known else f"(U+{ord(sign):04X})"

    return "".join(map(settable, unicodedata.normalize("NFKC", text))).translate(_LATEX)
