"""`predict` on one image, from a cold start: `python benchmarks/predict.py [CONFIG/MODEL ...]`.

Each model has its packaged size, and trains briefly on the phantom. Each call is a new process on a
1024 x 1024 PNG file. The first column starts with an empty cache, so it decodes and compiles; the
second finds the compilation of an earlier call. Both are the median of three.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import print_header, print_row, print_setting
from PIL import Image
from scaling import measure

from mammojax import run
from mammojax.config import load_config
from mammojax.data.readers.phantom import phantom

MODELS = ("cnn/cnn", "classical/random_forest", "transfer/resnet18", "best/best")


def trained(choice: str, folder: Path) -> Path:
    source, _, name = choice.rpartition("/")
    config = load_config(source)
    config.protocol = "paper"
    if "epochs" in config.models[name]:
        config.models[name].epochs = 1
    return run(config, "phantom", folder / source, only=[name]).workdir / "models" / name


def time_model(model: Path, folder: Path) -> list[str]:
    cold, again = [], []
    for entry in phantom(3).entries[::2]:
        with tempfile.TemporaryDirectory() as cache:
            for side, seconds in ((1024, cold), (1023, again)):
                Image.fromarray(entry.source.load()).resize((side, side)).save(folder / "new.png")
                words = [f"--model={model}", f"--data={folder}/new.png", f"--out={folder}/out.csv"]
                seconds.append(measure(["predict", *words], Path(cache))[0])
    return [f"{statistics.median(seconds):.1f}" for seconds in (cold, again)]


if __name__ == "__main__":
    print_setting("scikit-learn")
    print_header("Model", "Seconds, empty cache", "Seconds, compiled before")
    with tempfile.TemporaryDirectory() as scratch:
        for choice in sys.argv[1:] or MODELS:
            print_row(choice, *time_model(trained(choice, Path(scratch)), Path(scratch)))
