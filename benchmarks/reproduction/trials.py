"""What is run: each paper's models on each data set, with their training budgets."""

from collections.abc import Iterable
from fnmatch import fnmatch
from typing import Any, NamedTuple

from mammojax.config import load_config, resolve

Entry = dict[str, Any]

PAPER, GROUPED = "paper", "grouped"
AUGMENT_FIRST, ENCODER_FIRST = "leaky_augment_first", "leaky_encoder_first"
TRAINING_SCORED = "leaky_training_scored"


class Trial(NamedTuple):
    """One paper's models on one data set.

    Attributes:
        samples: a key of `samples.SOURCES`.
        changes: to the config's entries, by a pattern of their names. Later ones win.
        leaky: for each leaky arm, the patterns of the models that it runs.
        copies: further models, each with the one whose entry it starts from.
    """

    config: str
    samples: str
    changes: tuple[tuple[str, Entry], ...] = ()
    leaky: tuple[tuple[str, str], ...] = ()
    without: tuple[str, ...] = ()
    copies: tuple[tuple[str, str], ...] = ()

    def entries(self) -> dict[str, Entry]:
        entries = resolve(load_config(self.config))["models"]
        entries |= {name: entries[like] for name, like in self.copies}
        for pattern, change in self.changes:
            entries |= {
                n: _merged(own, change) for n, own in entries.items() if fnmatch(n, pattern)
            }
        return {name: own for name, own in entries.items() if not matches(name, self.without)}

    def arms(self, model: str) -> list[str]:
        return [*(arm for arm, pattern in self.leaky if fnmatch(model, pattern)), PAPER, GROUPED]


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _merged(entry: Entry, change: Entry) -> Entry:
    return entry | {
        key: _merged(entry[key], value) if isinstance(value, dict) else value
        for key, value in change.items()
    }


# For papers that state no early stopping and no schedule.
TO_THE_END = {"validation_fraction": 0.0, "patience": None, "schedule": "constant"}
# The best epoch on held-out patients is kept, but training goes on, to show the whole curve.
BEST_EPOCH = {"patience": None, "class_weight": "balanced"}
# 13 copies make an epoch 13 times as long, so those arms take this share of the epochs.
SHARE_OF_EPOCHS_ON_COPIES = 1 / 6
HEADS = ("edt", "erf", "elr")

TRIALS = {
    "zaylaa-wdbc": Trial("papers/zaylaa2024", "wdbc"),
    "zaylaa-original": Trial("papers/zaylaa2024", "wisconsin"),
    "kande-mias": Trial(
        "papers/kande2025",
        "mias-abnormal",
        (("mammogram_*", TO_THE_END | {"epochs": 300, "learning_rate": 1e-3}),),
        leaky=((AUGMENT_FIRST, "mammogram_cnn"),),
        without=("ultrasound_*",),
    ),
    "kande-busi": Trial(
        "papers/kande2025",
        "busi",
        (
            ("*", {"image_size": 128}),
            ("ultrasound_*", TO_THE_END | {"epochs": 30}),
            ("ultrasound_cnn", {"epochs": 130, "learning_rate": 5e-4}),
        ),
        without=("mammogram_*", "*_contrast"),
    ),
    "almuttaki-rsna": Trial(
        "papers/almuttaki2025",
        "rsna",
        (
            ("cnn", BEST_EPOCH | {"epochs": 180}),
            ("hybrid", {"network": BEST_EPOCH | {"epochs": 120}}),
            ("hybrid_resnet", {"network": BEST_EPOCH | {"epochs": 48, "batch_size": 32}}),
            ("kan", {"epochs": 120, "patience": None}),
        ),
        leaky=((AUGMENT_FIRST, "*"),),
    ),
    "madugula-cnn": Trial("cnn", "mias", (("cnn", TO_THE_END | {"epochs": 300}),)),
    "priyadarshni-mias": Trial(
        "papers/priyadarshni2024",
        "mias-crops",
        (
            ("*", {"encoder": {"epochs": 60}}),
            ("fused_*", {"image_features": ("vgg16", "resnet50")}),
            ("resnet_*", {"image_features": "resnet50"}),
            ("*_full", {"encoder": {"in_span": False}}),
        ),
        leaky=((ENCODER_FIRST, "*"), (TRAINING_SCORED, "*")),
        copies=tuple((f"vgg_{head}_full", f"vgg_{head}") for head in HEADS),
    ),
}
