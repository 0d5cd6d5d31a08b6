"""From what the user passes as `--data` to a data set."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.data.assembly import image_dataset
from mammojax.data.classes import UNLABELLED, with_task
from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.given_folds import with_folds
from mammojax.data.images.collection import ImageInfo, survey
from mammojax.data.images.sources import FileSource, Source
from mammojax.data.pooling import pool
from mammojax.data.readers.breastmnist import download_breastmnist, read_breastmnist
from mammojax.data.readers.cbis import read_cbis
from mammojax.data.readers.companions import Files
from mammojax.data.readers.described import joined, mask_columns
from mammojax.data.readers.folders import read_images
from mammojax.data.readers.joining import Names
from mammojax.data.readers.listing import Entry, Listing
from mammojax.data.readers.manifest import holds_features, listed_images, with_note_on_images
from mammojax.data.readers.mias import read_mias
from mammojax.data.readers.phantom import phantom
from mammojax.data.readers.skooch import read_skooch
from mammojax.data.readers.tfds import read_tfds
from mammojax.data.readers.tree import Tree, is_image, scan
from mammojax.data.tables.feature_file import read_feature_file
from mammojax.data.tables.features import Schema
from mammojax.data.tables.labels import label_candidates
from mammojax.data.tables.reading import table_dataset
from mammojax.data.tables.sheet import TABLE_SUFFIXES, Sheet, read_sheet
from mammojax.data.tables.wisconsin import name_wisconsin, wdbc_sheet
from mammojax.errors import InputError, MissingColumn, listing
from mammojax.files.ours import is_feature_file

_log = logging.getLogger(__name__)
_KEYS_OF_ONE_SET = ("label", "group", "site", "mask", "ignore")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar")


Data = str | Path | Sheet | Listing | Dataset


def load_dataset(
    source: Data | Sequence[Data],
    options: DataOptions | None = None,
    image_sizes: Sequence[int] = (),
    crops_if_any: bool = False,
    needs_images: bool = False,
    schema: Schema | None = None,
) -> Dataset:
    """Read a file, a folder, `tfds:NAME`, or one of `wdbc`, `phantom` and `breastmnist`.

    Args:
        source: several are pooled.
        image_sizes: sizes that will be asked for, to be cached in the one pass that decodes.
        crops_if_any: take lesion crops if the layout has them, or else the images as they are.
        needs_images: take the images of a table that lists some, even if it holds features too.
        schema: a saved model's columns: a table's features, or the clinical ones of images.
    """

    def load(source: Data, options: DataOptions) -> Dataset:
        found = _find_samples(
            source, options, image_sizes, crops_if_any, needs_images, True, schema
        )
        if isinstance(found, Dataset):
            return found
        found, infos, unreadable = _readable(found, image_sizes)
        return image_dataset(found, infos, options, unreadable, schema)

    return _pooled(source, options or DataOptions(), load)


def load_for_audit(
    source: Data | Sequence[Data], options: DataOptions
) -> tuple[Dataset, list[str]]:
    """A data set that needs no labels, and why each image that it leaves out cannot be read."""
    unreadable: list[str] = []

    def load(source: Data, options: DataOptions) -> Dataset:
        found = _find_samples(source, options, needs_labels=False)
        if isinstance(found, Dataset):
            return found
        found, infos, faults = _readable(found, ())
        unreadable.extend(faults)
        left_out = found.left_out | ({"unreadable images": len(faults)} if faults else {})
        return image_dataset(replace(found, left_out=left_out), infos, options)

    return _pooled(source, options, load), unreadable


def load_unlabelled(
    source: Data,
    options: DataOptions,
    schema: Schema | None = None,
    image_sizes: Sequence[int] = (),
    crops_if_any: bool = False,
) -> Dataset:
    """Samples to predict on, with their hierarchy. A model of images gives its `image_sizes`.

    Args:
        schema: the model's columns: a table's features, or the clinical ones of images.
    """
    options = replace(options, label=None)
    found = _find_samples(
        source, options, image_sizes, crops_if_any, bool(image_sizes), None, schema
    )
    if isinstance(found, Dataset):
        return found
    found, infos, unreadable = _readable(found, image_sizes)
    return image_dataset(found, infos, options, unreadable, schema, joins_lookalikes=False)


def _pooled(
    given: Data | Sequence[Data], options: DataOptions, load: Callable[[Data, DataOptions], Dataset]
) -> Dataset:
    sources: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(sources) == 1:
        return with_folds(with_task(load(sources[0], options), options), options)
    paths = [Path(own).expanduser().resolve() for own in sources if isinstance(own, str | Path)]
    if not sources or len(set(paths)) < len(paths):
        raise InputError(f"Give each data set once; got {listing(paths) or 'none'}.")
    parts, misses = [], Counter[str]()
    for source in sources:
        own = options
        # A key may be meant for the other sets' tables.
        while True:
            try:
                parts.append(load(source, own))
                break
            except MissingColumn as error:
                misses[error.key] += 1
                if error.key not in _KEYS_OF_ONE_SET or misses[error.key] == len(sources):
                    raise
                own = replace(own, **{error.key: None})  # type: ignore[arg-type]
    return with_folds(pool(parts, options), options)


def _readable(found: Listing, sizes: Sequence[int]) -> tuple[Listing, list[ImageInfo], list[str]]:
    results = found.surveyed or survey([entry.source for entry in found.entries], sizes)
    rows = np.flatnonzero([isinstance(own, ImageInfo) for own in results])
    return (
        found if len(rows) == len(results) else found.rows(rows),
        [own for own in results if isinstance(own, ImageInfo)],
        [own for own in results if isinstance(own, str)],
    )


def _find_samples(
    source: Data,
    options: DataOptions,
    sizes: Sequence[int] = (),
    crops_if_any: bool = False,
    needs_images: bool = False,
    needs_labels: bool | None = True,
    schema: Schema | None = None,
) -> Dataset | Listing:
    """A data set of features, or the images of whichever layout `source` has.

    Args:
        needs_labels: None if they are not even to be read.
    """
    found = _open(source, options)
    if isinstance(found, Path) and needs_labels is None and not options.table:
        return Listing(str(found), [Entry(found.name, FileSource(found), UNLABELLED)])
    if isinstance(found, Path):
        raise InputError(f"{found}: this is one image. Pass the folder that holds the data set.")
    if options.table and not isinstance(found, Tree):
        raise InputError(f"{source}: data.table goes with a folder of images as --data.")
    if isinstance(found, Tree):
        is_open = not (options.table or options.pattern)
        if is_open and (known := _read_annotated(found, options.crops or crops_if_any)):
            return known
        table = _given_table(found, options) if options.table else None
        found = _read_packaged(found) or read_images(found, options, sizes, table, needs_labels)
    elif isinstance(found, Sheet):
        if not needs_images and holds_features(found):
            found = with_note_on_images(found)
        elif tree := listed_images(found, options):
            found = read_images(tree, options, sizes, found, needs_labels)
    if options.crops:
        raise InputError(f"{source}: data.crops works on MIAS and CBIS-DDSM only.")
    if isinstance(found, Listing):
        return found
    if options.pattern:
        raise InputError(f"{source}: data.pattern names the parts of images' paths, not columns.")
    if isinstance(found, Dataset):
        return found if found is source else _as_exported(found, options)
    return table_dataset(found, options, schema, needs_labels)


def _as_exported(dataset: Dataset, options: DataOptions) -> Dataset:
    """Exported features have no table left for a key to choose from."""
    if options.features:
        raise InputError(f"{dataset.name}: data.features needs the images and their table.")
    keys = [f"data.{key}" for key in ("label", "group", "site") if getattr(options, key)]
    note = f"Not applied, since the export fixed the labels, groups and sites: {listing(keys)}."
    return replace(dataset, notes=(*dataset.notes, note)) if keys else dataset


def _given_table(tree: Tree, options: DataOptions) -> Sheet:
    given = Path(str(options.table)).expanduser()
    path = tree.root / given if (tree.root / given).is_file() else given
    if not path.is_file():
        raise InputError(f"{options.table}: data.table names no file, here or under {tree.root}.")
    return read_sheet(path, lambda sheet: label_candidates(sheet, options))


def find_table(source: Data) -> Sheet | Dataset:
    """A table to predict on, which needs no labels."""
    found = _open(source, DataOptions())
    if not isinstance(found, Sheet | Dataset):
        raise InputError(f"{source}: this model was trained on a table, and cannot take images.")
    return found


def find_images(source: Data, crops: bool, sizes: Sequence[int] = ()) -> dict[str, Source]:
    """Images to predict on, by id. They need no labels. What is skipped is logged."""
    found, options = _open(source, DataOptions()), DataOptions()
    if isinstance(found, Path):
        return {found.name: FileSource(found)}
    if isinstance(found, Dataset):
        raise InputError(f"{source}: this model takes images, not exported features.")
    sheet = found if isinstance(found, Sheet) else None
    tree = listed_images(found, options) if isinstance(found, Sheet) else found
    if tree is None:
        raise InputError(f"{source}: this model takes images, but the table lists no image files.")
    if isinstance(tree, Tree):
        tree = (crops and _read_annotated(tree, crops)) or _read_packaged(tree) or tree
    if isinstance(tree, Listing):
        return {entry.id: entry.source for entry in tree.entries}

    files, notes = Files(tree, sizes), tree.unread_notes(100)
    columns = mask_columns(sheet, files.names, files.flat, tree.root, options) if sheet else []
    masks = files.masks([row for _, pairs in columns for row in pairs["image"]])
    images = {own: row for row, own in enumerate(files.names.ids) if row not in masks}
    if sheet and (table := joined(sheet, columns, Names(list(images)), tree.root, options)):
        idle = np.setdiff1d(range(len(sheet.cells)), table.join.pairs["row"])
        notes += [f"No image was found for line {listing(sheet.cells.index[idle])}."] * len(
            idle[:1]
        )
    if not images:
        raise InputError(f"{source}: holds masks, but no images.")
    notes += [f"{len(masks)} mask(s) are skipped."] * bool(masks)
    for note in notes:
        _log.warning("%s: %s", source, note)
    return {own: FileSource(files.paths[row]) for own, row in images.items()}


def _open(source: Data, options: DataOptions) -> Sheet | Dataset | Listing | Tree | Path:
    """What `source` is, before any label is looked for. A `Path` is a single image."""
    if not isinstance(source, str | Path):
        return source
    if source == "wdbc":
        return wdbc_sheet()
    if source == "phantom":
        return phantom()
    if str(source).startswith("tfds:"):
        return read_tfds(str(source).removeprefix("tfds:"))
    path = download_breastmnist() if source == "breastmnist" else Path(source).expanduser()
    if not str(source) or not path.exists():
        raise InputError(f"{str(source) or '--data'}: no such file or folder.")
    if path.is_dir():
        return scan(path)
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return name_wisconsin(read_sheet(path, lambda sheet: label_candidates(sheet, options)))
    if suffix == ".npz":
        return read_feature_file(path) if is_feature_file(path) else read_breastmnist(path)
    if is_image(path):
        return path
    if patches := read_skooch(Tree(path.parent, [], [], [path])):
        return patches
    advice = (
        "Unpack it first."
        if suffix in _ARCHIVES
        else f"Tables end in {listing(TABLE_SUFFIXES, 9)}."
    )
    raise InputError(f"{path}: not a table, an image or a data set's file. {advice}")


def _read_annotated(tree: Tree, crops: bool) -> Listing | None:
    """The layouts that can give lesion crops."""
    known = read_cbis(tree, crops) or read_mias(tree, crops)
    aside = replace(tree, others=[]).unread_notes()
    return known and replace(known, notes=known.notes + aside)


def _read_packaged(tree: Tree) -> Listing | None:
    """The sets that come as arrays. None if the folder holds image files."""
    if patches := read_skooch(tree):
        return patches
    if tree.images:
        return None
    arrays = [path for path in tree.others if path.suffix.lower() == ".npz"]
    if len(arrays) == 1:
        return read_breastmnist(arrays[0])
    files = [tree.id_of(path) for path in tree.others]
    advice = [f"Pass one of its files, or unpack it: {listing(files)}."] * bool(files)
    advice += replace(tree, others=[]).unread_notes()
    raise InputError(" ".join([f"{tree.root}: the folder holds no images.", *advice]))
