"""The flow diagram: what was found, what was left out and why, and what was scored."""

import textwrap

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from mammojax.evaluation.levels import LEVELS
from mammojax.report.studies.base import Study

# In inches.
_WIDTH, _LINE, _PAD, _GAP, _STEM = 4.8, 0.19, 0.1, 0.22, 0.35


def flow_steps(study: Study) -> list[tuple[list[str], bool]]:
    """Each box's lines, and whether it holds samples that leave the flow."""
    data, whole, unit = (
        study.metrics["data"],
        study.metrics["characteristics"]["all"],
        study.head.sample_unit,
    )
    reasons = study.left_out()
    found = data["samples"] + reasons.total()
    reasons["augmented copies, used for training only"] = data["training_only"]
    steps = [([f"{found:,} {unit}s found"], False)]
    if reasons := +reasons:
        lines = [f"{count:,}: {reason}" for reason, count in reasons.items()]
        steps.append(([f"{reasons.total():,} left out", *lines], True))
    levels = [f"{whole[key]:,} {key}" for key in (f"{own}s" for own in LEVELS) if key in whole]
    levels += (
        [f"{len(sites)} site(s)"] if (sites := study.metrics["characteristics"]["by_site"]) else []
    )
    classes = ", ".join(f"{count:,} {name}" for name, count in whole["classes"].items())
    steps.append(([f"{whole['samples']:,} {unit}s included", classes, ", ".join(levels)], False))
    scored = sum(split["test"] for split in study.splits) // study.repeats
    if scored < whole["samples"]:
        steps.append(([f"{whole['samples'] - scored:,} used for training only"], True))
    return [*steps, ([f"{scored:,} {unit}s scored", study.protocol()], False)]


def flow_figure(study: Study) -> Figure:
    boxes = [
        (
            title,
            [part for line in lines for part in textwrap.wrap(line, 48 if leaves else 56)],
            leaves,
        )
        for (title, *lines), leaves in flow_steps(study)
    ]
    heights = [_LINE * (1 + len(lines)) + 2 * _PAD for _, lines, _ in boxes]
    top = sum(heights) + _GAP * len(boxes) - 0.05
    figure = Figure(figsize=(_WIDTH, top + 0.02))
    inches = figure.dpi_scale_trans

    def arrow(xs: list[float], ys: list[float], head: str) -> None:
        line = Line2D(xs, ys, color="0.4", lw=1, marker=head, markevery=[1], ms=5, transform=inches)
        figure.add_artist(line)

    above = None
    for (title, lines, leaves), height in zip(boxes, heights, strict=True):
        left, fill = (2 * _STEM, "white") if leaves else (0.02, "#f1f5f9")
        box = Rectangle(
            (left, top - height), _WIDTH - left - 0.02, height, fc=fill, ec="0.4", lw=0.8
        )
        figure.add_artist(box).set_transform(inches)
        for number, line in enumerate([title, *lines]):
            y, weight = top - _PAD - _LINE * (number + 0.5), "normal" if number else "bold"
            figure.text(
                left + _PAD, y, line, transform=inches, va="center", size=9.5, weight=weight
            )
        if leaves:
            arrow([_STEM, left - 0.04], [top - height / 2] * 2, ">")
        else:
            if above:
                arrow([_STEM, _STEM], [above, top + 0.04], "v")
            above = top - height
        top -= height + _GAP
    return figure
