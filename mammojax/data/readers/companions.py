"""What lies in a folder beside its images: masks, tables and boxes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mammojax.data.dataset import DataOptions
from mammojax.data.images.annotations import Box, looks_like_mask
from mammojax.data.images.collection import ImageInfo, survey, thumbnail
from mammojax.data.images.sources import FileSource
from mammojax.data.readers.joining import Names
from mammojax.data.readers.masks import pair_masks
from mammojax.data.readers.tree import Tree
from mammojax.data.tables.boxes import yolo_boxes
from mammojax.data.tables.labels import label_candidates
from mammojax.data.tables.sheet import TABLE_SUFFIXES, Sheet, read_sheet
from mammojax.errors import InputError

_MOST_TABLES = 100


class Files:
    """A tree's images and masks, told apart by their content.

    Args:
        sizes: that will be asked for, to be cached in the one pass that decodes.
    """

    def __init__(self, tree: Tree, sizes: Sequence[int]) -> None:
        self.paths = tree.images + tree.masks
        self.names = Names([tree.id_of(path) for path in self.paths])
        self.named_masks = set(range(len(tree.images), len(self.paths)))
        self.infos = survey([FileSource(path) for path in tree.images], sizes)
        self.flat, self.blank = set(self.named_masks), set()
        for row, info in enumerate(self.infos):
            if isinstance(info, ImageInfo) and looks_like_mask(small := thumbnail(info)):
                self.flat.add(row)
                self.blank.update([] if small.any() else [row])

    def dicom_keys(self, row: int) -> Mapping[str, str]:
        """The hashed ids in an image's header; none for a mask or an unreadable file."""
        info = self.infos[row] if row < len(self.infos) else None
        return info.keys if isinstance(info, ImageInfo) else {}

    def masks(self, listed: Sequence[int] = ()) -> dict[int, int | None]:
        """Each mask's place, with its image's. A table has `listed` some as masks."""
        return pair_masks(self.names.ids, self.flat, self.blank, {*self.named_masks, *listed})


def tables_within(
    tree: Tree, sidecars: dict, options: DataOptions, notes: list[str]
) -> list[Sheet]:
    paths = [
        path
        for path in tree.others
        if path.suffix.lower() in TABLE_SUFFIXES and sidecar_key(path) not in sidecars
    ]
    if len(paths) > _MOST_TABLES:
        paths = [path for path in paths if path.parent == tree.root][:_MOST_TABLES]
    sheets = []
    for path in paths:
        try:
            sheets.append(read_sheet(path, lambda sheet: label_candidates(sheet, options)))
        except InputError as error:
            # A damaged table of these images may hold their patients.
            with path.open("rb") as file:
                start = file.read(2**20).lower()
            stems = (own.stem.lower().encode(errors="replace") for own in tree.images[:200])
            is_table = path.suffix.lower() != ".txt"
            if is_table and (
                path.suffix.lower() != ".csv" or any(len(s) > 0 and s in start for s in stems)
            ):
                raise
            notes += [f"Not used: {error}"] * is_table
    return sheets


def sidecar_boxes(tree: Tree) -> dict[tuple[str, ...], list[Box]]:
    """The boxes of each text file that is named as an image is, beside it or under `labels/`."""
    texts = [path for path in tree.others if path.suffix.lower() == ".txt"]
    images = set(map(sidecar_key, tree.images)) if texts else set()
    found = {}
    for path in (path for path in texts if sidecar_key(path) in images):
        with suppress(OSError):
            found[sidecar_key(path)] = yolo_boxes(path) or []
    return found


def sidecar_key(path: Path) -> tuple[str, ...]:
    return *(part for part in path.parts[:-1] if part not in ("images", "labels")), path.stem
