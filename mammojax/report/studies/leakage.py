"""The leakage experiment. Its arms keep their order: a leaky one wins nothing."""

from typing import TYPE_CHECKING, Any

from mammojax.report.answer import missing_intervals
from mammojax.report.formatting import in_words
from mammojax.report.headline import Headline
from mammojax.report.studies.base import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LeakageStudy(Study):
    title = "Leakage experiment"
    section = "leakage.html"

    def __init__(self, metrics: dict[str, Any]) -> None:
        super().__init__(metrics)
        self.head = Headline(metrics, "sample", is_contest=False)

    def answer(self) -> list[str]:
        metrics = self.metrics
        arms, areas = (
            metrics["leakage"],
            {name: own["auc"] for name, own in metrics["models"].items()},
        )
        each = " ".join(f"{arm['title']}: {in_words(areas[name])}." for name, arm in arms.items())
        lines = [
            f"AUC of each arm. {each}",
            "Leaky arms are wrong on purpose: never report them as results.",
        ]
        leaky = [areas[name]["value"] for name, arm in arms.items() if arm["leaky"]]
        if "grouped" in arms and leaky and None not in leaky:
            honest = areas["grouped"]["value"]
            lines.insert(
                0,
                f"One model has an AUC of {honest:.2f} under a grouped split, and up to "
                f"{max(leaky):.2f} with a shortcut.",
            )
        return lines + missing_intervals(metrics)

    def protocol(self) -> str:
        return (
            f"{self.folds}-fold cross-validation{self.times}. The arms named leaky are wrong on "
            "purpose."
        )

    def validation(self, config: dict[str, Any]) -> str:
        return (
            f"The model was scored by stratified {self.folds}-fold cross-validation{self.times}, "
            "on the original images, with augmented copies in training. The honest arms kept each "
            "group in one set. The leaky arms split by image; or split the images and their "
            "copies independently; or fitted a linear discriminant encoder on all the data before "
            "a grouped split."
        )

    def figures(self) -> dict[str, "Figure"]:
        from mammojax.report.figures.leakage import leakage_figure

        return {"leakage": leakage_figure(self.metrics)}
