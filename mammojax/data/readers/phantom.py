"""A small set of generated mammograms, for trying the library without data."""

import cv2
import numpy as np

from mammojax.data.images.annotations import Annotation, Circle
from mammojax.data.images.sources import LoadedSource
from mammojax.data.readers.listing import Entry, Listing

PATIENTS = 48
SIZE = 192

_DENSITIES = {"F": 0.05, "G": 0.11, "D": 0.17}


def phantom(patients: int = PATIENTS, seed: int = 0) -> Listing:
    """Two views of one breast for each patient; a third each are normal, benign and malignant.

    Benign masses are round and sharp, and benign calcifications few and coarse. Malignant masses
    are larger and spiculated, and malignant calcifications a fine cluster. Dense tissue hides both.
    """
    entries = []
    for patient in range(patients):
        rng = np.random.default_rng([seed, patient])
        label = ("normal", "benign", "malignant")[patient % 3]
        kind = (
            "none" if label == "normal" else rng.choice(["mass", "calcification"], p=[0.75, 0.25])
        )
        density, depth = str(rng.choice(list(_DENSITIES))), rng.uniform(0.7, 0.9)
        is_right = rng.random() < 0.5
        for view in ("CC", "MLO"):
            image, circle = _film(rng, _DENSITIES[density], depth, label, kind)
            if is_right:
                image, circle = image[:, ::-1], circle._replace(x=SIZE - 1 - circle.x)
            name = f"synthetic_{patient:03d}_{view}"
            entries.append(
                Entry(
                    id=name,
                    source=LoadedSource.of_array(name, image),
                    label=label,
                    patient=patient,
                    subgroups={"density": density, "view": view, "lesion_type": str(kind)},
                    annotation=None if label == "normal" else Annotation((circle,)),
                )
            )
    return Listing("phantom", entries, synthetic=True)


def _film(
    rng: np.random.Generator, density: float, depth: float, label: str, kind: str
) -> tuple[np.ndarray, Circle]:
    y, x = np.indices((SIZE, SIZE), np.float32)
    inside = 1 - (x / (depth * SIZE)) ** 2 - ((y / SIZE - 0.5) / rng.uniform(0.42, 0.48)) ** 2
    thickness = np.clip(3 * inside, 0, 1) ** 0.5
    glands = np.clip(_noise(rng, 7) + 0.3, 0, 1.5)
    tissue = 0.25 + density * glands + 0.02 * _noise(rng, 1.5) + 0.01 * _noise(rng, 0.6)

    malignant = label == "malignant"
    radius = SIZE * rng.uniform(*((0.07, 0.11) if malignant else (0.04, 0.07)))
    circle = Circle(rng.uniform(0.15, 0.6) * depth * SIZE, rng.uniform(0.32, 0.68) * SIZE, radius)
    if kind == "mass":
        angle = np.arctan2(y - circle.y, x - circle.x)
        spicules = np.cos(rng.integers(4, 7) * angle + rng.uniform(0, np.pi)) ** 8
        edge = radius * (1 + 0.8 * malignant * spicules)
        distance = np.hypot(y - circle.y, x - circle.x)
        tissue += rng.uniform(0.3, 0.5) * np.clip((edge - distance) / (1.5 + 3 * malignant), 0, 1)
    elif kind == "calcification":
        specks = np.zeros((SIZE, SIZE), np.uint8)
        for dx, dy in rng.normal(0, radius / 2, (40 if malignant else 4, 2)):
            cv2.circle(
                specks, (round(circle.x + dx), round(circle.y + dy)), 1 if malignant else 3, 1, -1
            )
        tissue += rng.uniform(0.4, 0.6) * specks
    return np.rint(255 * np.clip(thickness * tissue, 0, 1)).astype(np.uint8), circle


def _noise(rng: np.random.Generator, scale: float) -> np.ndarray:
    field = cv2.GaussianBlur(rng.standard_normal((SIZE, SIZE), np.float32), (0, 0), scale)
    return field / field.std()
