"""Images with clinical variables: each alone, and both."""

from typing import Any

from mammojax.report.formatting import in_words, joined
from mammojax.report.studies.base import Study


class ClinicalStudy(Study):
    def answer(self) -> list[str]:
        head, clinical, gains = self.head, self.metrics["clinical"], []
        for name in head.names:
            alone = clinical["models"].get(name, {})
            pairs = {
                "the images": head.pair(name, alone.get("image_only")),
                joined(clinical["columns"]): head.pair(name, alone.get("clinical_only")),
            }
            gains += [
                f"{in_words(pair['auc'])} against {what} alone"
                for what, pair in pairs.items()
                if pair
            ]
            if gains:
                return [
                    *super().answer(),
                    f"Combined in {name}, the AUC changes by {joined(gains)}.",
                ]
        return super().answer()

    def validation(self, config: dict[str, Any]) -> str:
        return f"{super().validation(config)} {self.metrics['clinical']['method']}"
