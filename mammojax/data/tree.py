"""The files under a user's folder, sorted into images and the rest."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mammojax.data.decoding import IMAGE_SUFFIXES, is_dicom
from mammojax.data.sheet import TABLE_SUFFIXES
from mammojax.errors import InputError, listing

MAX_FILES = 1_000_000

_CLUTTER = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|dicomdir", re.IGNORECASE)
_MASK_FILE = re.compile(r"(.+)[_ -]mask(?:[_ -]?\d+)?", re.IGNORECASE)
_MASK_FOLDERS = {"mask", "masks"}


@dataclass(frozen=True)
class Tree:
    """Paths are sorted, and include `root`."""

    root: Path
    images: list[Path]
    masks: list[Path]
    others: list[Path]

    def id_of(self, path: Path) -> str:
        # A name that is not valid Unicode could not be written to a CSV.
        return os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="backslashreplace")

    def unread_note(self) -> list[str]:
        """Names the files that may have been meant as samples."""
        unread = [self.id_of(p) for p in self.others if p.suffix.lower() not in TABLE_SUFFIXES]
        note = f"{len(unread)} file(s) are not images of a known format: {listing(unread, 3)}."
        return [note] if unread else []


def scan(root: Path) -> Tree:
    tree, count = Tree(root, [], [], []), 0
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        here = Path(folder)
        subfolders[:] = sorted(
            name
            for name in subfolders
            # A link back up the tree would never end.
            if not (
                _CLUTTER.fullmatch(name) or here.resolve().is_relative_to((here / name).resolve())
            )
        )
        count += len(names)
        if count > MAX_FILES:
            raise InputError(f"{root}: holds more than {MAX_FILES:,} files.")
        in_mask_folder = bool(_MASK_FOLDERS & {p.lower() for p in here.relative_to(root).parts})
        for path in (here / name for name in sorted(names) if not _CLUTTER.fullmatch(name)):
            if not is_image(path):
                tree.others.append(path)
            elif in_mask_folder or _MASK_FILE.fullmatch(path.stem):
                tree.masks.append(path)
            else:
                tree.images.append(path)
    return tree


def is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_dicom(file)


def masked_image(mask: Path) -> tuple[str, ...]:
    """The `image_key` of the image that a mask belongs to."""
    match = _MASK_FILE.fullmatch(mask.stem)
    return image_key(mask.with_stem(match[1]) if match else mask)


def image_key(path: Path) -> tuple[str, ...]:
    parts = (part.lower() for part in (*path.parent.parts, path.stem))
    return tuple(part for part in parts if part not in {"image", "images", *_MASK_FOLDERS})


def _raise(error: OSError) -> None:
    raise error
