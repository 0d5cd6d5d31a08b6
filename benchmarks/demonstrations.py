"""Time each packaged config without `--data`: `python benchmarks/demonstrations.py [CONFIG...]`.

Each is a new process with an empty cache, and writes all its outputs. Weights are downloaded once,
so run it again after a first use. Words that start with `--` are passed on to every run.
"""

import sys
import tempfile
from pathlib import Path

from common import print_header, print_row, print_setting
from scaling import measure

from mammojax.config import packaged_configs

if __name__ == "__main__":
    print_setting()
    print_header("Config", "Seconds", "Peak MB")
    flags = [word for word in sys.argv[1:] if word.startswith("--")]
    for name in [word for word in sys.argv[1:] if word not in flags] or packaged_configs():
        with tempfile.TemporaryDirectory() as scratch:
            words = [f"--config={name}", f"--workdir={scratch}/run", *flags]
            print_row(f"`{name}`", *map(round, measure(words, Path(scratch, "cache"))))
