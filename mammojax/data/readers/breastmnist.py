"""BreastMNIST (Yang et al., MedMNIST v2; CC BY 4.0), from a file or downloaded."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from mammojax.data.images.sources import LoadedSource
from mammojax.data.readers.listing import Entry, Listing, incomplete
from mammojax.data.tables.headings import subset_of
from mammojax.errors import InputError
from mammojax.files import cache_dir

URL = "https://zenodo.org/records/10519652/files/breastmnist.npz?download=1"
CHECKSUM = "md5:750601b1f35ba3300ea97c75c52ff8f6"

_MAX_BYTES = 2**30
_CLASSES = {0: "malignant", 1: "non-malignant"}


def download_breastmnist() -> Path:
    import pooch  # Slow to import.

    try:
        return Path(pooch.retrieve(URL, CHECKSUM, "breastmnist.npz", cache_dir() / "downloads"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"breastmnist: the download from {URL} failed: {error} Fetch the file yourself, and "
            "pass its path as --data."
        ) from error


def read_breastmnist(path: Path) -> Listing:
    entries = []
    try:
        with np.load(path) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > _MAX_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
            for part in ("train", "val", "test"):
                images, labels = arrays[f"{part}_images"], arrays[f"{part}_labels"].ravel()
                for row, (image, label) in enumerate(zip(images, labels, strict=True)):
                    source = LoadedSource.of_array(f"{path}: {part} image {row}", image)
                    entries.append(
                        Entry(f"{part}/{row}", source, _CLASSES[label], subset=subset_of(part))
                    )
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a BreastMNIST file, or damaged ({error}).") from error
    if len(entries) > 780:
        raise InputError(
            f"{path}: has {len(entries)} images, so it is not BreastMNIST, which has 780."
        )
    return Listing("BreastMNIST", entries, incomplete("BreastMNIST", len(entries), 780))
