"""Write format2-sklearn-VERSION.tar.xz: saved models of every kind, under this scikit-learn.

    python tests/references/make_format2.py

They train on the synthetic data in release.tar.xz. Beside each is a file of its predictions.
"""

import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import sklearn
from make_release import ARCHIVE, RUNS, anonymous

from mammojax import predict, run
from mammojax.config import load_config

# None is all of that run's models.
MODELS = {"table": None, "masks": None, "images": ["hybrid", "knn", "wide_svm"]}

if __name__ == "__main__":
    path = ARCHIVE.with_name(f"format2-sklearn-{sklearn.__version__}.tar.xz")
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        tarfile.open(path, "w:xz") as out,
    ):
        shutil.unpack_archive(ARCHIVE, filter="data")
        for name, only in MODELS.items():
            config, data = load_config(f"configs/{name}.py"), f"data/{RUNS[name][0]}"
            config.update({"protocol": "paper", "sensitivity": None})
            run(config, data, name, only)
            for model in sorted(Path(name, "models").iterdir()):
                predict(model, data).to_csv(f"{model}.csv", index=False)
            out.add(f"{name}/models", filter=anonymous)
