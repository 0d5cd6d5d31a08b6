"""The files under a user's folder, sorted into images and the rest."""

import os
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

from mammojax.data.images.decoding import IMAGE_SUFFIXES, is_dicom
from mammojax.data.images.dicom import set_aside
from mammojax.data.tables.sheet import TABLE_SUFFIXES
from mammojax.errors import InputError, listing
from mammojax.files import is_our_output

MAX_FILES = 1_000_000

_CLUTTER = re.compile(r"\..*|~\$.*|__macosx|thumbs\.db|desktop\.ini|dicomdir", re.IGNORECASE)
_MASK_NAME = re.compile(
    r"(.*/)?masks?/.*|.*[^/][_ -]mask(?:[_ -]?\d+)?\.[^./]*", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class Tree:
    """Paths include `root`.

    Attributes:
        masks: the images that are called masks. Others may yet turn out to be masks by content.
        set_aside: the DICOM files that are no samples, each with its kind in plural.
    """

    root: Path
    images: list[Path]
    masks: list[Path]
    others: list[Path]
    set_aside: dict[Path, str] = field(default_factory=dict)

    def id_of(self, path: Path) -> str:
        return id_within(self.root, path)

    def left_out(self) -> Counter[str]:
        unread = sum(path.suffix.lower() not in TABLE_SUFFIXES for path in self.others)
        return Counter(self.set_aside.values()) + Counter({"files that are no images": unread})

    def unread_notes(self, most: int = 3) -> list[str]:
        """Names the files that may have been meant as samples."""
        unread = [self.id_of(p) for p in self.others if p.suffix.lower() not in TABLE_SUFFIXES]
        kinds = [f"{count} {kind}" for kind, count in Counter(self.set_aside.values()).items()]
        return [
            *[f"{len(unread)} file(s) are not images of a known format: {listing(unread, most)}."]
            * bool(unread),
            *[f"Skipped, since they are not samples: {listing(kinds)}."] * bool(kinds),
        ]


def id_within(folder: Path, path: Path) -> str:
    text, start = str(path), f"{folder}{os.sep}"
    relative = text.removeprefix(start) if text.startswith(start) else os.path.relpath(text, folder)
    # A name that is not valid Unicode could not be written to a CSV.
    return os.fsencode(relative.replace(os.sep, "/")).decode(errors="backslashreplace")


def scan(root: Path) -> Tree:
    tree = Tree(root, [], [], [])
    for path in _files(root):
        if not is_image(path):
            tree.others.extend([] if is_our_output(path) else [path])
        elif _MASK_NAME.fullmatch(tree.id_of(path)):
            tree.masks.append(path)
        else:
            tree.images.append(path)
    tree.set_aside.update(set_aside(tree.images))
    if tree.set_aside:
        tree.images[:] = [path for path in tree.images if path not in tree.set_aside]
    return tree


def _files(root: Path) -> list[Path]:
    """Each folder's files, then its folders', by name. A folder counts once, however linked."""
    seen = set(root.resolve().parents)
    waiting, found, count = deque([root]), {}, 0
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen or (folder != root and is_our_output(folder)):
            continue
        seen.add(real)
        with os.scandir(folder) as entries:
            kept = sorted((e for e in entries if not _CLUTTER.fullmatch(e.name)), key=os.fspath)
        found[folder.parts] = [folder / entry.name for entry in kept if not entry.is_dir()]
        if (count := count + len(kept)) > MAX_FILES:
            raise InputError(f"{root}: holds more than {MAX_FILES:,} files.")
        # Links wait to the end, so that a folder is known by its own path where it has one.
        waiting.extendleft(Path(e) for e in reversed(kept) if e.is_dir() and not e.is_symlink())
        waiting.extend(Path(e) for e in kept if e.is_dir() and e.is_symlink())
    return [path for parts in sorted(found) for path in found[parts]]


def is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_dicom(file)
