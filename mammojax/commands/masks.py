"""`predict --masks`: each image's mask, and a table of the lesions that were found."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
import pandas as pd

from mammojax.commands.applying import Applied, Predictor
from mammojax.data.images.collection import ImageInfo
from mammojax.data.images.outlines import Mark
from mammojax.data.readers.tree import IMAGE_SUFFIXES, is_image
from mammojax.errors import InputError
from mammojax.files import SCRATCH_PREFIX, atomic, write_csv
from mammojax.files.ours import MASKS_RECORD
from mammojax.models import inspection

TABLE = "lesions.csv"
_COLUMNS = ["id", "mask", "score", "left", "top", "right", "bottom", "x", "y"]


@dataclass(frozen=True)
class MaskFolder:
    """It is checked at once, before any work is spent.

    The folder records a checksum of each file as it is written. Only such files are replaced.
    """

    path: Path
    predictor: Predictor

    def __post_init__(self) -> None:
        if not inspection.can_outline(self.predictor.base.model.pipeline):
            raise self._unable()
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file, but --masks names a folder.")
        written = self._written()
        for path in self.path.rglob("*"):
            is_scratch = path.name.startswith(SCRATCH_PREFIX)
            if path == self.path / TABLE or (path.is_file() and is_image(path) and not is_scratch):
                self._require_free(path, written)

    def write(self, ids: list[str], applied: Applied) -> pd.DataFrame:
        """Write the masks, and give the table."""
        outlines = inspection.outlines(self.predictor.base.model.pipeline, applied.X)
        if outlines is None:
            raise self._unable()
        names, rows, written = list(mask_names(ids)), [], self._written()
        for name in (*names, TABLE):
            self._require_free(self.path / name, written)
        for own, name, info, outline in zip(
            ids, names, applied.samples.infos, outlines, strict=True
        ):
            mask = outline.mask(info.height, info.width)
            png = cv2.imencode(".png", mask * np.uint8(255))[1].tobytes()
            with atomic(self.path / name, durable=False) as scratch:
                scratch.write_bytes(png)
                self._record(name, png, written)
            rows += [(own, name, *_in_pixels(mark, info)) for mark in outline.marks if mark.found]
        table = pd.DataFrame(rows, columns=_COLUMNS)
        with atomic(self.path / TABLE) as scratch:
            write_csv(scratch, table)
            self._record(TABLE, scratch.read_bytes(), written)
        return table

    def _unable(self) -> InputError:
        return InputError(
            f"{self.predictor.folder}: this model outlines no lesions, so it has no --masks. Train "
            "--config=best on images with masks, circles or boxes."
        )

    def _written(self) -> set[str]:
        record = self.path / MASKS_RECORD
        return set(record.read_text(errors="replace").split()) if record.is_file() else set()

    def _record(self, name: str, content: bytes, written: set[str]) -> None:
        if (checksum := _checksum(name, content)) not in written:
            with (self.path / MASKS_RECORD).open("a") as record:
                print(checksum, file=record)

    def _require_free(self, path: Path, written: set[str]) -> None:
        name = path.relative_to(self.path).as_posix()
        is_ours = path.is_file() and _checksum(name, path.read_bytes()) in written
        if os.path.lexists(path) and not is_ours:
            raise InputError(
                f"{self.path}: holds {name}, which is no unchanged output of --masks. "
                "Choose another folder, or move that away."
            )


def mask_names(ids: Iterable[str]) -> Iterator[str]:
    """Each id as the path of a PNG inside the folder. No two are alike, even but for their case."""
    paths = [
        PurePosixPath(*("_" if part == ".." else part for part in own.split("/") if part))
        for own in ids
    ]
    # A PNG keeps its name, whichever image comes first.
    reserved = {str(path).casefold() for path in paths if path.suffix.lower() == ".png"}
    taken: set[str] = set()
    for path in paths:
        name, number = str(path), 1
        if path.suffix.lower() != ".png":
            is_known = path.suffix.lower() in IMAGE_SUFFIXES
            name = str(path.with_suffix(".png")) if is_known else f"{path}.png"
        while name.casefold() in taken or (name != str(path) and name.casefold() in reserved):
            name, number = f"{path}{f'-{number}' * (number > 1)}.png", number + 1
        taken.add(name.casefold())
        yield name


def _checksum(name: str, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(name) + b"\0" + content).hexdigest()


def _in_pixels(mark: Mark, info: ImageInfo) -> tuple[float, ...]:
    size = np.array([info.width, info.height])
    corners = np.rint(size * [[mark.left, mark.top], [mark.right, mark.bottom]]).astype(int)
    point = (size * [mark.x, mark.y]).astype(int).clip(0, size - 1)
    return (mark.score, *corners.ravel().tolist(), *point.tolist())
