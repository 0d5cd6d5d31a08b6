"""The opening page and each paper's page, written from whatever fits are finished."""

import textwrap
from collections import Counter
from pathlib import Path

from benchmarks.reproduction import costs, curves, fits
from benchmarks.reproduction.claims import PAPERS, Paper, Table
from benchmarks.reproduction.results import Result, arms_of, result, stored_fits
from benchmarks.reproduction.trials import GROUPED, TRIALS
from benchmarks.reproduction.verdicts import LEVEL, NOT_RUN, VERDICTS, verdict
from mammojax.config import flat_keys
from mammojax.evaluation.intervals import estimate
from mammojax.report.formatting import title

NEEDS = {
    "classical": "more CPU time",
    "networks": "an accelerator, to train until their loss is level",
    "backbones": "more time, on a CPU or an accelerator",
    "regions": "more CPU time",
}


def write_pages(runs: Path, docs: Path) -> None:
    folder = docs / "reproduction"
    folder.mkdir(parents=True, exist_ok=True)
    for paper in PAPERS:
        parts = [
            f"# {paper.title}",
            wrapped(f"`configs/papers/{paper.name}.py`. {paper.remark}"),
            "The [opening page](../reproduction.md#how-to-read-it) explains the tables.",
            *(part for own in paper.tables for part in section(runs, paper, own, folder)),
        ]
        (folder / f"{paper.name}.md").write_text("\n\n".join(filter(None, parts)) + "\n", "utf-8")
    header = ["Paper", "Claim", "As described", "Leak-free", "Verdict"]
    opening = markdown(header, [headline(runs, paper) for paper in PAPERS])
    template = Path(__file__).with_name("opening.md").read_text("utf-8")
    tallies = markdown(["Claims of", *VERDICTS], [tally(runs, paper) for paper in PAPERS])
    text = template.format(table=opening, tallies=tallies, level=LEVEL)
    (docs / "reproduction.md").write_text(text, "utf-8")


def tally(runs: Path, paper: Paper) -> list[str]:
    counts = Counter(
        judged(paper, table, model, arms)
        for table in paper.tables
        for model, arms in results_of(runs, table).items()
    )
    return [paper.title, *(str(counts[name]) for name in VERDICTS)]


def results_of(runs: Path, table: Table) -> dict[str, dict[str, Result]]:
    """By model and arm. A table of a subgroup has only the models with a claim."""
    return {
        model: {arm: result(runs, trial, model, arm, table.density) for arm in arms}
        for trial in table.trials
        for model, arms in arms_of(trial).items()
        if model in table.claims or not table.density
    }


def judged(paper: Paper, table: Table, model: str, arms: dict[str, Result]) -> str:
    if model not in table.claims:
        return ""
    scores = (arms[arm].scores.get(paper.metric) for arm in (table.described, GROUPED))
    return verdict(table.claims[model], *scores)


def headline(runs: Path, paper: Paper) -> list[str]:
    """The highest claim of the first table that has a verdict, or else its highest."""
    table = paper.tables[0]
    results = results_of(runs, table)
    ranked = sorted(table.claims, key=table.claims.get, reverse=True)
    tried = (own for own in ranked if judged(paper, table, own, results[own]) != NOT_RUN)
    model = next(tried, ranked[0])
    arms = results[model]
    claim = f"`{model}`: {title(paper.metric)} {table.claims[model]:.3f}"
    top = f"; its {table.claims[ranked[0]]:.3f} for `{ranked[0]}` was not run"
    return [
        f"[{paper.title}](reproduction/{paper.name}.md)",
        f"{claim} on {table.stand_in or table.title}{top * (model != ranked[0])}",
        f"{cell(arms[table.described], paper.metric)}, `{table.described}`",
        cell(arms[GROUPED], paper.metric),
        judged(paper, table, model, arms)
        + (f", on {table.title} as a stand-in" if table.stand_in else ""),
    ]


def section(runs: Path, paper: Paper, table: Table, folder: Path) -> list[str]:
    results = results_of(runs, table)
    stand_in = f"This stands in for {table.stand_in}, which we lack. " if table.stand_in else ""
    parts = [f"## {table.title}", wrapped(stand_in + table.remark), scores(paper, table, results)]
    if table.density:
        return parts
    parts += [span_against_full(results), *provenance(runs, table, results)]
    for trial in filter(TRIALS.__contains__, table.trials):
        if TRIALS[trial].changes:
            parts += [f"### Training on {table.title}", budgets(trial)]
        if found := curves.learning_curves(runs, trial):
            curves.draw(found, folder / f"{trial}.png")
            rows = [curves.summary(name, folds) for name, folds in found.items()]
            figure = f"![The loss by epoch, in each grouped fold]({trial}.png)"
            parts += [markdown(curves.HEADER, rows), figure]
        if rows := [row for own in fits.entries(trial) if (row := costs.summary(runs, trial, own))]:
            parts += [wrapped(costs.METHOD), markdown(costs.HEADER, rows)]
    return parts


def scores(paper: Paper, table: Table, results: dict[str, dict[str, Result]]) -> str:
    arms = max(map(list, results.values()), key=len)
    columns = [(arm, paper.metric) for arm in arms]
    header = [title(paper.metric), "Claim", *(f"`{arm}`" for arm in arms)]
    if paper.metric != "auc":
        columns, header = [*columns, (GROUPED, "auc")], [*header, "AUC, `grouped`"]
    rows = [
        [
            f"`{model}`",
            f"{table.claims[model]:.3f}" if model in table.claims else "",
            *(cell(own[arm], metric) if arm in own else "" for arm, metric in columns),
            judged(paper, table, model, own),
        ]
        for model, own in results.items()
    ]

    def chance(arm: str, metric: str) -> str:
        finished = [own[arm] for own in results.values() if arm in own and own[arm].done]
        fullest = max(finished, key=lambda own: own.done, default=None)
        return f"{fullest.scores[metric].chance:.3f}" if fullest else ""

    rows.append(["Majority class", "", *(chance(*column) for column in columns), ""])
    return markdown([*header, "Verdict"], rows)


def cell(own: Result, metric: str) -> str:
    if not own.done:
        return NOT_RUN
    score = own.scores[metric]
    part = f" [{own.done} of {own.planned} splits]" if own.done < own.planned else ""
    mark = "†" if score.answers_one_class else ""
    return f"{score.value:.3f}{mark} ({score.low:.3f} to {score.high:.3f}){part}"


def span_against_full(results: dict[str, dict[str, Result]]) -> str:
    """Paired differences, where both trainings have all their folds."""
    rows = []
    for name in (name for name in results if name.endswith("_full")):
        full, span = results[name][GROUPED], results[name.removesuffix("_full")][GROUPED]
        if full.done == span.done == full.planned:
            gaps = [estimate(span.draws[key] - full.draws[key]) for key in ("accuracy", "auc")]
            cells = ["{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**gap) for gap in gaps]
            differs = any(gap["low"] > 0 or gap["high"] < 0 for gap in gaps)
            rows.append([f"`{name}`", *cells, "differs" if differs else "no difference shown"])
    if not any(name.endswith("_full") for name in results):
        return ""
    text = (
        "By default the autoencoder trains in its samples' span, where AdamW takes other steps. In "
        "`*_full` it trains on all the features, as in the paper. "
    )
    if not rows:
        return wrapped(f"{text}That was not run, so the two are not known to score the same.")
    text += "Span less full, paired on the `grouped` folds:"
    return f"{wrapped(text)}\n\n{markdown(['Against', 'Accuracy', 'AUC', ''], rows)}"


def provenance(runs: Path, table: Table, results: dict[str, dict[str, Result]]) -> list[str]:
    """Where the fits were made, and what the missing ones need."""
    machines: Counter[str] = Counter()
    lacking: dict[str, list[str]] = {}
    for trial in table.trials:
        for model, arms in arms_of(trial).items():
            kind = fits.kind_of(fits.entries(trial)[model]) if trial in TRIALS else "regions"
            for arm in arms:
                if kind == "regions":
                    machines["CPU"] += results[model][arm].done
                else:
                    machines.update(
                        str(fit["machine"]) for fit in stored_fits(runs, trial, model, arm).values()
                    )
            if any(own.done < own.planned for own in results[model].values()):
                lacking.setdefault(NEEDS[kind], []).append(f"`{model}`")
    made = "; ".join(f"{count} on {name}" for name, count in machines.items() if count)
    missing = [
        f"The missing splits of {', '.join(own)} need {need}." for need, own in lacking.items()
    ]
    return [wrapped(" ".join([f"Scored splits: {made or 'none'}.", *missing]))]


def budgets(trial: str) -> str:
    lines = [
        f"- `{pattern}`: " + ", ".join(f"`{k}={v}`" for k, v in flat_keys(change).items())
        for pattern, change in TRIALS[trial].changes
    ]
    return "\n".join([f"Changes to the config `{TRIALS[trial].config}`:", "", *lines])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
