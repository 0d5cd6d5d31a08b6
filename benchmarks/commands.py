"""Time every config and command: `python benchmarks/commands.py [tables] [images] [--only=...]`.

Each time is of a new process, with all its outputs. "Cold" starts with an empty cache; "warm" has
the cache of the cold call, and a new workdir. The small inputs are as large as the default ones
(569 rows, 96 images), and the large ones ten times that. All are synthetic files.

Tables get each config as it is packaged. Images get its first model, on an 80/20 split, for one
epoch, and ResNet-50 stands in for ResNet-101.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from common import print_header, print_row, print_setting
from scaling import measure, write_images
from sklearn.datasets import make_classification

from mammojax.config import load_config, packaged_configs, resolve
from mammojax.models.recipe import Recipe

SIZES = {"tables": (569, 5690), "images": (96, 960)}
# These begin with the same model as another config.
SAME_START = ("papers/kande2025", "papers/priyadarshni2024")


def write_table(path: Path, count: int) -> None:
    X, y = make_classification(count, 30, n_informative=10, random_state=0)
    labels = pd.Series(y).map({0: "benign", 1: "malignant"})
    pd.DataFrame(X).add_prefix("x").assign(diagnosis=labels).to_csv(path, index=False)


def config_words(name: str, kind: str) -> list[str] | None:
    config = load_config(name)
    recipes = list(Recipe.all_of(resolve(config)).values())
    words = [f"--config={name}"]
    if kind == "tables":
        return words if all(r.takes_tables for r in recipes) and name != "leakage" else None
    if not recipes[0].image_size or name in SAME_START:
        return None
    if name == "leakage":
        return [*words, "--only=grouped"]
    words += [f"--only={recipes[0].name}", "--config.protocol=paper"]
    words += ["--config.*.epochs=1"] * ("'epochs'" in str(config.to_dict()))
    return words + ["--config.*.image_features=vgg16,resnet50"] * (name == "autoencoder")


def cold_and_warm(words: list[str], folder: Path, output: str) -> list[str]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        calls = ([*words, output.format(f"{scratch}/{turn}")] for turn in ("cold", "warm"))
        return [f"{measure(call, Path(scratch, 'cache'))[0]:.1f}" for call in calls]


def time_all(kind: str, folder: Path, only: list[str] | None) -> None:
    inputs = [folder / f"{count}{'.csv' * (kind == 'tables')}" for count in SIZES[kind]]
    for path, count in zip(inputs, SIZES[kind], strict=True):
        (write_table if kind == "tables" else write_images)(path, count)
    # A model that trained on other data than it is given.
    name, other = ("kan", "other.csv") if kind == "tables" else ("cnn", "other")
    (write_table(folder / other, 300) if kind == "tables" else write_images(folder / other, 96, 1))
    trained = [f"--data={folder / other}", f"--workdir={folder / name}"]
    measure([*config_words(name, kind), *trained], folder / "cache")

    model, workdir = f"--model={folder / name / 'models' / name}", "--workdir={}"
    jobs = {
        "audit": (["audit"], workdir),
        "predict": (["predict", model], "--out={}.csv"),
        "evaluate": (["evaluate", model], workdir),
        "features": (["features"] if kind == "images" else None, "--out={}.npz"),
    }
    jobs |= {own: (config_words(own, kind), workdir) for own in packaged_configs()}
    print_header(kind, *(f"{count}, {turn}" for count in SIZES[kind] for turn in ("cold", "warm")))
    for title, (words, output) in jobs.items():
        if words and title in (only or jobs):
            times = (cold_and_warm([*words, f"--data={path}"], folder, output) for path in inputs)
            print_row(f"`{title}`", *(seconds for pair in times for seconds in pair))
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(SIZES))
    parser.add_argument("--only", type=lambda text: text.split(","), help="configs or commands")
    options = parser.parse_args()
    print_setting()
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"--help: {measure(['--help'], Path(scratch))[0]:.2f} s\n")
            time_all(kind, Path(scratch), options.only)
