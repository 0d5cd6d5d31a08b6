"""Time the 35M-parameter hybrid from files to metrics: `python benchmarks/hybrid.py FOLDER`.

FOLDER is BUSI, or any folder of classes with one named `malignant`. Each library runs in a new
process with an empty cache: it reads the images, trains on an 80/20 split for `--epochs`, fits the
forest and XGBoost, searches the vote's weights and scores the test images. mammojax also looks for
duplicates, resamples intervals, saves the model and writes the report. PyTorch gets channels-last,
its fused optimiser, a one-channel first convolution, and pooling before the ReLU.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZE, BATCH = 128, 32


def pytorch(folder: Path, epochs: int) -> None:
    import cv2
    import numpy as np
    import torch
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split
    from torch import nn
    from torch.nn import functional
    from xgboost import XGBClassifier

    torch.set_flush_denormal(True)  # As XLA does.
    paths = sorted(path for path in folder.rglob("*.png") if "_mask" not in path.name)
    pixels = [
        cv2.resize(cv2.imread(str(p), 0), (SIZE, SIZE), None, 0, 0, cv2.INTER_AREA) for p in paths
    ]
    X = torch.tensor(np.stack(pixels))[:, None] / 255
    y = np.array([path.parent.name == "malignant" for path in paths], int)
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=0)
    train, voters = train_test_split(train, test_size=0.15, stratify=y[train], random_state=0)
    fitted, held_out = train_test_split(train, test_size=0.15, stratify=y[train], random_state=0)

    layers: list[nn.Module] = []
    for channels, width in itertools.pairwise((1, 64, 128, 256, 512)):
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width)]
        layers += [nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(512 * (SIZE // 16) ** 2, 1024), nn.ReLU())
    last = nn.Linear(1024, 1)
    model = nn.Sequential(body, nn.Dropout(0.5), last).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    targets = torch.tensor(y).float()[:, None]

    def augmented(images: torch.Tensor) -> torch.Tensor:
        turn, side, zoom, gain = torch.rand(4, len(images)) * 2 - 1
        cos, sin = (f(turn * 0.35) / (1 + 0.2 * zoom) for f in (torch.cos, torch.sin))
        maps = torch.stack([cos * side.sign(), -sin, 0 * cos, sin * side.sign(), cos, 0 * cos], 1)
        grid = functional.affine_grid(maps.view(-1, 2, 3), images.shape, align_corners=False)
        moved = functional.grid_sample(images, grid, align_corners=False)
        return (moved * (1 + 0.1 * gain.view(-1, 1, 1, 1))).clamp(0, 1)

    @torch.no_grad()
    def embed(rows: np.ndarray) -> torch.Tensor:
        model.eval()
        return torch.cat([body(part) for part in X[rows].split(4)])

    for _ in range(epochs):
        model.train()
        order = np.random.default_rng().permutation(fitted)
        for rows in np.array_split(order, -(-len(order) // BATCH)):
            optimiser.zero_grad()
            logits = model(augmented(X[rows]).contiguous(memory_format=torch.channels_last))
            functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
            optimiser.step()
        functional.binary_cross_entropy_with_logits(last(embed(held_out)), targets[held_out])

    features = embed(train).numpy()
    heads = [RandomForestClassifier(50, n_jobs=-1), XGBClassifier(n_estimators=100)]
    heads = [head.fit(features, y[train]) for head in heads]

    def votes(rows: np.ndarray) -> np.ndarray:
        features = embed(rows)
        own = last(features).sigmoid().detach().numpy()[:, 0]
        return np.array([own, *(head.predict_proba(features.numpy())[:, 1] for head in heads)])

    grid = np.array([w for w in itertools.product(range(11), repeat=3) if sum(w) == 10]) / 10
    weights = grid[np.square(grid @ votes(voters) - y[voters]).sum(axis=1).argmin()]
    print(f"AUC {roc_auc_score(y[test], weights @ votes(test)):.3f}")


def timed(*command: object) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        environment = os.environ | {"MAMMOJAX_CACHE": f"{scratch}/cache"}
        subprocess.run(
            [sys.executable, *map(str, command)], cwd=scratch, env=environment, check=True
        )
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--pytorch", action="store_true", help="run only the peer")
    options = parser.parse_args()
    if options.pytorch:
        return pytorch(options.folder, options.epochs)

    from common import print_header, print_row, print_setting

    script = Path(__file__).resolve()
    ours = timed(
        *(script.parents[1] / "main.py", "--config=hybrid", "--only=hybrid"),
        *(f"--data={options.folder}", "--config.protocol=paper", "--config.data.task=malignant"),
        f"--config.models.hybrid.network.epochs={options.epochs}",
        "--config.models.hybrid.network.patience=None",
    )
    theirs = timed(script, options.folder, f"--epochs={options.epochs}", "--pytorch")
    print_setting("torch", "scikit-learn")
    print_header("Epochs", "mammojax s", "PyTorch s", "Ratio")
    print_row(options.epochs, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
