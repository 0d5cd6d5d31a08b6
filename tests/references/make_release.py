"""Write release.tar.xz: what users stored with commit e5ed7e7, made from synthetic data.

    git worktree add ../release e5ed7e7
    PYTHONPATH=../release python tests/references/make_release.py

The archive holds the inputs (`data/`, `weights/`, `configs/`), a workdir of each kind (`runs/`),
each saved model's predictions (`predicted/`), and the command behind each output (`commands.json`).
"""

import json
import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import safetensors.numpy

from mammojax import predict
from mammojax.cli import main
from mammojax.config import base_config
from mammojax.networks.backbones.weights import expected_shapes

ARCHIVE = Path(__file__).with_name("release.tar.xz").absolute()

FOREST = {"estimator": "RandomForestClassifier", "n_estimators": 3}
LOGISTIC = {"estimator": "LogisticRegression", "max_iter": 1000}
KAN = {"estimator": "KANClassifier", "hidden": (3,), "epochs": 3}
RBFNN = {"estimator": "RBFNNClassifier", "centres": 4, "epochs": 3}
CNN = {"estimator": "CNNClassifier", "filters": (2,), "dense": 4, "epochs": 2, "batch_norm": True}
ENCODER = {"estimator": "StackedAutoencoder", "hidden": (6,), "code": 3}
ENCODER |= {"pretraining_epochs": 1, "epochs": 1}
ON_VECTORS = {
    "adaboost": {"estimator": "AdaBoostClassifier", "n_estimators": 3},
    "averaging": {"estimator": "AveragingClassifier", "members": {"a": LOGISTIC, "b": KAN}},
    "c45": {"estimator": "C45Classifier"},
    "encoded": LOGISTIC | {"encoder": ENCODER},
    "enhanced": {"estimator": "EnhancedClassifier", "classifier": FOREST},
    "forest": FOREST,
    "kan": KAN,
    "knn": {"estimator": "KNeighborsClassifier", "n_neighbors": 3, "scale": True},
    "lightgbm": {
        "estimator": "LGBMClassifier",
        "n_estimators": 3,
        "min_child_samples": 2,
        "verbose": -1,
    },
    "logistic": LOGISTIC | {"scale": True, "search": {"C": (0.1, 1.0)}},
    "naive_bayes": {"estimator": "GaussianNB"},
    "rbfnn": RBFNN,
    "screening": {"estimator": "ScreeningClassifier", "screen": FOREST, "confirm": KAN},
    "svm": {"estimator": "SVC", "scale": True},
    "tree": {"estimator": "DecisionTreeClassifier"},
    "xgboost": {"estimator": "XGBClassifier", "n_estimators": 3},
}
PIXELS = {"image_size": 16, "image_components": 4}
RESNET, DINO = "weights/resnet18.safetensors", "weights/dinov2.safetensors"
FROZEN = {"image_size": 32, "image_features": "resnet18", "image_weights": RESNET, "scale": True}
ON_IMAGES = {
    "cnn": CNN | {"image_size": 16},
    "hog": LOGISTIC | {"image_size": 32, "image_features": "hog", "image_contrast": (1.2, -0.1)},
    "wide_svm": {"estimator": "SVC", "image_size": 16},
    "hybrid": {
        "estimator": "HybridClassifier",
        "image_size": 16,
        "network": CNN,
        "heads": {"forest": FOREST},
        "vote_fraction": 0.3,
    },
}
WITH_BACKBONES = {
    "frozen": LOGISTIC | FROZEN | {"C": 0.01},
    # One step moves only the head, which starts at zero. So the backbone still compresses.
    "fine_tuned": {
        "estimator": "FineTunedClassifier",
        "image_size": 32,
        "weights": RESNET,
        "epochs": 1,
        "batch_size": None,
        "schedule": "constant",
        "weight_decay": 0.0,
    },
}
WITH_MASKS = {
    "patches": {"estimator": "PatchClassifier", "image_size": 64, "tile_size": 28, "weights": DINO},
    "regions": RBFNN | {"image_size": 128, "regions": {"modality": "mammogram"}},
}
PLAIN = {"logistic": LOGISTIC | {"image_size": 16}}
TWO = {name: ON_VECTORS[name] for name in ("logistic", "naive_bayes")}

# Each run's data, models and other keys.
RUNS = {
    "table": ("table.csv", ON_VECTORS, {}),
    "images": ("images", {k: own | PIXELS for k, own in ON_VECTORS.items()} | ON_IMAGES, {}),
    "backbones": ("images", WITH_BACKBONES, {"sensitivity": None}),
    "masks": ("masked", WITH_MASKS, {"sensitivity": None}),
    "12-bit": ("12-bit", PLAIN | {"cnn": ON_IMAGES["cnn"]}, {}),
    "16-bit": ("16-bit", PLAIN, {}),
    "paper": ("table.csv", TWO, {"protocol": "paper", "test_size": 0.3}),
    "leakage": (
        "images",
        {"leakage": FOREST | {"image_size": 16}},
        {"sensitivity": None, "leakage": {"copies": ("flip", "noise")}},
    ),
    "unfinished": ("table.csv", TWO, {"folds": 3}),
    "features": ("features.npz", TWO, {}),
}
CONFIG = """from mammojax.config import base_config


def get_config():
    config = base_config()
    config.update({keys!r})
    for name, entry in {models!r}.items():
        config.models[name] = entry
    return config
"""


def write_table(path, seed, patients):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), rng.integers(1, 4, patients))
    sick = (rng.permutation(patients) % 5 < 2)[patient]
    values = rng.normal(size=(len(patient), 3)) + sick[:, None]
    table = pd.DataFrame(values.round(4), columns=["radius", "texture", "smoothness"])
    table.loc[::11, "texture"] = np.nan
    table["margin"] = rng.choice(["round", "lobed", "spiculated"], len(patient))
    table["diagnosis"] = np.where(sick, "malignant", "benign")
    table.insert(0, "patient_id", [f"P{seed}{number:03d}" for number in patient])
    table.to_csv(path, index=False)


def write_images(root, seed, patients, brightest=255, masks=False):
    """Two unrelated textures for each patient, with a spot that is brighter if malignant."""
    rng = np.random.default_rng(seed)
    for number in range(2 * patients):
        patient, sick = number // 2, number // 2 % 2
        texture = cv2.GaussianBlur(rng.normal(size=(48, 40)), (0, 0), 1.2)
        spot = cv2.circle(np.zeros((48, 40)), rng.integers(12, 28, 2).tolist(), 6, 1, -1)
        image = 0.4 + 0.4 * texture + (0.15 + 0.2 * sick) * cv2.GaussianBlur(spot, (0, 0), 1)
        pixels = np.rint(255 * image.clip(0, 1)) * (brightest // 255)
        folder = root / ("benign", "malignant")[sick] / f"patient_{patient:02d}"
        folder.mkdir(parents=True, exist_ok=True)
        depth = np.uint8 if brightest == 255 else np.uint16
        cv2.imwrite(str(folder / f"{number:03d}.png"), pixels.astype(depth))
        if masks:
            cv2.imwrite(str(folder / f"{number:03d}_mask.png"), (255 * spot).astype(np.uint8))


def write_weights(name):
    """Made-up weights in timm's layout, which repeat and so compress to almost nothing."""
    tensors = {}
    for shapes in expected_shapes(name).values():
        for key, own in shapes.items():
            shape = [own.shape[axis] for axis in (3, 2, 0, 1)] if own.ndim == 4 else own.shape
            period = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, 61)
            values = np.resize(period - period.mean(), shape)
            if len(shape) > 1:
                values *= np.sqrt(2 / np.prod(shape[1:]))
            else:
                is_gain = key.endswith(("weight", "running_var"))
                values = 0.9 + 0.3 * values if is_gain else 0.1 * values
            tensors[key] = values.astype(np.float32)
    safetensors.numpy.save_file(tensors, f"weights/{name}.safetensors")


def write_inputs():
    for folder in ("data", "weights", "configs", "predicted"):
        Path(folder).mkdir()
    write_table("data/table.csv", 1, 60)
    write_table("data/other.csv", 2, 30)
    write_images(Path("data/images"), 1, 24)
    write_images(Path("data/masked"), 2, 20, masks=True)
    write_images(Path("data/12-bit"), 3, 12, brightest=4095)
    write_images(Path("data/16-bit"), 4, 12, brightest=65535)
    for name in ("resnet18", "dinov2"):
        write_weights(name)
    for name, (_, models, keys) in RUNS.items():
        text = CONFIG.format(keys={"folds": 2} | keys, models=models)
        Path(f"configs/{name}.py").write_text(text)


def write_outputs():
    commands = {
        "export": "features --config=configs/backbones.py --data=data/images "
        "--out=data/features.npz",
        **{
            name: f"--config=configs/{name}.py --data=data/{data} --workdir=runs/{name}"
            for name, (data, _, _) in RUNS.items()
        },
        "evaluate": "evaluate --model=runs/table/models/logistic --data=data/other.csv "
        "--workdir=runs/evaluate",
        "audit": "audit --data=data/images --workdir=runs/audit",
        "predict": "predict --model=runs/images/models/cnn --data=data/images/benign/patient_00 "
        "--out=runs/predictions.csv --explain",
    }
    for command in commands.values():
        assert main(command.split()) == 0, command
    Path("commands.json").write_text(json.dumps(commands, indent=2))

    # As a kill leaves it: one model finished, and one fold of the other.
    for path in Path("runs/unfinished").iterdir():
        if path.name not in ("config.json", "folds", "models", ".lock"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.rmtree("runs/unfinished/models/naive_bayes")
    for name in ("0-1.npz", "0-2.npz", "figures.json"):
        Path("runs/unfinished/folds/naive_bayes", name).unlink()

    for model in Path("runs").glob("*/models/*"):
        run = model.parts[1]
        table = predict(model, f"data/{RUNS[run][0]}")
        assert table["p_malignant"].std() > 1e-4, model
        table.to_csv(f"predicted/{run}-{model.name}.csv", index=False)


def anonymous(entry):
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    assert "pattern" not in base_config().data, "Put commit e5ed7e7 on PYTHONPATH."
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["MAMMOJAX_CACHE"] = f"{scratch}/cache"
        write_inputs()
        write_outputs()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in ("commands.json", "configs", "data", "predicted", "runs", "weights"):
                archive.add(name, filter=anonymous)
