"""Why a model answered as it did: heat maps, similar training cases and input contributions."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from mammojax.commands.applying import Applied
from mammojax.commands.predict import read_samples
from mammojax.data.images.collection import ImageInfo, resize, thumbnail
from mammojax.data.tables.features import feature_names
from mammojax.errors import InputError
from mammojax.estimators.protocols import Attributes, LocatesLesions
from mammojax.files import atomic, write_csv, write_text
from mammojax.models import inspection
from mammojax.models.fingerprints import image_hashes
from mammojax.models.gradcam import grad_cams
from mammojax.models.inputs import ImageInput
from mammojax.models.saving import Model, load_training
from mammojax.report.page import picture_url, render

PAGE = "explanations.html"
_OURS = re.compile(r"explanations\.html|(similar|contributions)\.csv|\d+-.*-(gradcam|lesion)\.png")
_SIMILAR_CASES, _INPUTS_SHOWN, _MOST_SHOWN = 5, 6, 100
_OVERLAY_SIZE, _ROWS_AT_ONCE = 512, 256


def require_explainable(model: Model, folder: Path) -> None:
    """Refuse early a model with nothing to show, or a folder with files of someone else's."""
    if not (isinstance(model.inputs, ImageInput) or isinstance(model.pipeline[-1], Attributes)):
        raise InputError("--explain needs a model of images or a KAN, and this one is neither.")
    if folder.exists() and not (
        folder.is_dir() and ((folder / PAGE).exists() or not any(folder.iterdir()))
    ):
        raise InputError(f"{folder}: exists, and is no output of --explain. Choose another --out.")


def explain(
    applied: Applied,
    ids: list[str],
    model: str | Path,
    folder: Path,
    training_data: str | Path | None = None,
) -> None:
    """Write `PAGE` and the files behind it into `folder`, in place of earlier ones.

    Args:
        model: the folder that `applied.model` came from.
        training_data: the model's training images. It keeps none, nor their ids, so similar cases
            are named and shown only if these are given.
    """
    table = applied.table(ids)
    cases: list[dict[str, Any]] = [
        {**row, "p": row[f"p_{row['predicted']}"]} for row in table[:_MOST_SHOWN].to_dict("records")
    ]
    similar = None
    if applied.samples.has_images:
        similar = _similar(applied, ids, load_training(model), training_data)

    write_text(folder / PAGE, "")  # Marks the folder as ours, should the rest be cut short.
    for earlier in folder.iterdir():
        if _OURS.fullmatch(earlier.name) and earlier.name != PAGE:
            earlier.unlink()
    if similar is not None:
        write_csv(folder / "similar.csv", similar.drop(columns="info"))
        for case, (_, rows) in zip(cases, similar.groupby("id", sort=False), strict=False):
            case["similar"] = [
                row | {"url": row["info"] and picture_url(thumbnail(row["info"]))}
                for row in rows.to_dict("records")
            ]
        _write_overlays(applied, ids, folder, cases)
    if isinstance(applied.model.pipeline[-1], Attributes):
        _write_contributions(applied, table, folder, cases)
    page = render(
        "explanations.html", cases=cases, total=len(ids), synthetic=applied.model.synthetic
    )
    write_text(folder / PAGE, page)


def _similar(
    applied: Applied,
    ids: list[str],
    training: dict[str, np.ndarray],
    training_data: str | Path | None,
) -> pd.DataFrame:
    """For each sample, the training cases whose embeddings point most nearly the same way."""
    model, centre = applied.model, training["embeddings"].mean(axis=0)
    new, known = (
        (own - centre) / (np.linalg.norm(own - centre, axis=1, keepdims=True) + 1e-12)
        for own in (inspection.embeddings(model.pipeline, applied.X), training["embeddings"])
    )
    nearest = np.vstack(
        [
            np.argsort(-new[start : start + _ROWS_AT_ONCE] @ known.T)[:, :_SIMILAR_CASES].copy()
            for start in range(0, len(new), _ROWS_AT_ONCE)
        ]
    )
    found: dict[int, tuple[str, ImageInfo]] = {}
    if training_data is not None:
        names, images = read_samples(model, training_data)
        found = dict(
            zip(
                image_hashes(images.infos).tolist(),
                zip(names, images.infos, strict=True),
                strict=True,
            )
        )
        if found.keys().isdisjoint(training["hashes"].tolist()):
            raise InputError(f"{training_data}: holds none of this model's training images.")
    cases = nearest.ravel()
    named = [found.get(key, (None, None)) for key in training["hashes"][cases].tolist()]
    return pd.DataFrame(
        {
            "id": np.repeat(ids, nearest.shape[1]),
            "rank": np.tile(np.arange(nearest.shape[1]) + 1, len(ids)),
            "similarity": np.einsum("nd,nkd->nk", new, known[nearest]).ravel(),
            "label": np.array(model.classes)[training["labels"][cases]],
            "group": training["groups"][cases],
            "training_id": pd.Series([name for name, _ in named], dtype=object),
            "info": pd.Series([info for _, info in named], dtype=object),
        }
    )


def _write_overlays(
    applied: Applied, ids: list[str], folder: Path, cases: list[dict[str, Any]]
) -> None:
    model, images = applied.model, applied.samples.as_images()
    for case, info in zip(cases, images.infos, strict=False):
        case["url"] = picture_url(thumbnail(info))
    if isinstance(member := inspection.leading_member(model.pipeline), LocatesLesions):
        kind, maps = "lesion", member.lesion_maps(applied.X)
    else:
        classes = applied.probabilities.argmax(axis=1)
        kind, maps = "gradcam", grad_cams(model, images, applied.X, classes)
    for row, heat in enumerate(maps or ()):
        overlay = _overlay(thumbnail(images.infos[row]), heat)
        stem = re.sub(r"[^\w.-]+", "_", Path(ids[row]).stem, flags=re.ASCII)[:80]
        with atomic(folder / f"{row + 1}-{stem}-{kind}.png") as scratch:
            scratch.write_bytes(cv2.imencode(".png", overlay)[1].tobytes())
        if row < len(cases):
            cases[row] |= {"overlay": picture_url(overlay), "overlay_kind": kind}


def _overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The picture in its own proportions, coloured where the map is high."""
    height, width = (max(1, side * _OVERLAY_SIZE // max(picture.shape)) for side in picture.shape)
    heat = resize(heat / max(float(heat.max()), 1e-30), height, width)
    colours = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    opacity = 0.7 * np.sqrt(heat)[..., None]
    grey = resize(picture, height, width)[..., None]
    return np.rint((1 - opacity) * grey + opacity * colours).astype(np.uint8)


def _write_contributions(
    applied: Applied, table: pd.DataFrame, folder: Path, cases: list[dict[str, Any]]
) -> None:
    pipeline, inputs = applied.model.pipeline, applied.model.inputs
    shares = pipeline[-1].contributions(inspection.classifier_inputs(pipeline, applied.X))
    columns = None if isinstance(inputs, ImageInput) else feature_names(inputs.columns)
    names = inspection.input_names(pipeline, columns) or [
        f"input {i + 1}" for i in range(shares.shape[1])
    ]
    parts = [table[["id", "predicted"]], pd.DataFrame(shares, columns=names)]
    write_csv(folder / "contributions.csv", pd.concat(parts, axis=1))
    for case, own in zip(cases, shares, strict=False):
        largest = np.argsort(-np.abs(own))[:_INPUTS_SHOWN]
        scale = max(float(np.abs(own).max()), 1e-12)
        case["inputs"] = [(names[i], own[i], abs(own[i]) / scale) for i in largest]
