"""Matplotlib's figures as SVG and PDF. Matplotlib is slow to import, so that waits for a figure."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_svg(figure: "Figure", synthetic: bool) -> str:
    """Text stays text, which an editor can change, and equal figures give equal files."""
    import matplotlib

    if synthetic:
        figure.text(
            0.995, 0.005, "Synthetic data", color="#a15c00", size=7, ha="right", va="bottom"
        )
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mammojax"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def as_pdf(figure: "Figure") -> bytes:
    """With its fonts embedded, and no date."""
    content = io.BytesIO()
    figure.savefig(content, format="pdf", metadata={"CreationDate": None})
    return content.getvalue()
