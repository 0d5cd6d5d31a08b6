"""What DICOM headers say: which files are samples, and whose they are."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mammojax.data.images.picture import Origin
from mammojax.data.images.rasters import RASTER_SUFFIXES
from mammojax.progress import with_progress

if TYPE_CHECKING:
    from pydicom import Dataset as Dicom

_REPORTS, _STATES, _SEGMENTS = "structured reports", "presentation states", "segmentations"
_DOCUMENTS, _TOMOSYNTHESIS = "documents", "tomosynthesis files"
# By words in the standard's name of a SOP class, and else by modality.
_KIND_OF_CLASS = {
    "SR Storage": _REPORTS,
    "Key Object": _REPORTS,
    "Presentation State": _STATES,
    "Segmentation": _SEGMENTS,
    "Encapsulated": _DOCUMENTS,
}
_KIND_OF_MODALITY = {
    "SR": _REPORTS,
    "KO": _REPORTS,
    "PR": _STATES,
    "SEG": _SEGMENTS,
    "DOC": _DOCUMENTS,
}
# SNOMED's present and earlier codes.
_VIEW_OF_CODE = {"399162004": "CC", "R-10242": "CC", "399368009": "MLO", "R-10226": "MLO"}
_PLACEHOLDER_WORD = re.compile(
    r"ANON(YM\w*|IM\w*)?|(DE)?(IDENTIFIED)?|UNK(NOWN)?|REMOVED|REDACTED|HIDDEN|MISSING|EMPTY|BLANK"
    r"|NONE|NULL|NIL|NAN|N|A|NA|NN|NOT?|AVAILABLE|DEFAULT|DUMMY|TEST|X+|JANE|JOHN|DOE"
    r"|(NO|PATIENT|FIRST|LAST)?(NAME|ID)?"
)


class _Image(NamedTuple):
    """What pairs a raw image with its processed version."""

    path: Path
    uid: str
    made_from: list[str]
    exam: str | Path
    view: tuple[str, str]
    is_raw: bool


def set_aside(paths: Sequence[Path]) -> dict[Path, str]:
    """The DICOM files among a folder's images that are no samples, each with its kind in plural.

    Only headers are read. A file with a damaged header is left in, to be named as unreadable.
    """
    candidates = [path for path in paths if path.suffix.lower() not in RASTER_SUFFIXES]
    if not candidates:
        return {}
    import pydicom  # Slow to import.

    kinds, images = {}, []
    for path in with_progress(candidates, len(candidates), "Reading DICOM headers"):
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if kind := other_kind(header):
                kinds[path] = kind
            elif "Rows" in header:
                images.append(_image(path, header))
        except Exception:  # Decoding meets the same error, and reports it.
            continue
    kinds |= dict.fromkeys(_raw_versions(images), "raw versions of processed images")
    return {path: kinds[path] for path in candidates if path in kinds}


def other_kind(header: "Dicom") -> str | None:
    """What the file is, in plural, unless it is a single two-dimensional image."""
    name, modality = _class_name(header), _text(header, "Modality")
    by_class = (kind for words, kind in _KIND_OF_CLASS.items() if words in name)
    if kind := next(by_class, _KIND_OF_MODALITY.get(modality)):
        return kind
    is_private = name[:1].isdigit() and not "1.2.840.10008.".startswith(name[:14])
    if ("Storage" in name and "Image Storage" not in name) or (is_private and "Rows" not in header):
        return "DICOM objects other than images"

    image_type = _text(header, "ImageType")
    is_slice = "Tomosynthesis" in name or "Breast Projection" in name or "TOMO" in image_type
    if frames(header) > 1:
        if is_slice or modality == "MG":
            return _TOMOSYNTHESIS
        return "volumes" if modality in ("CT", "MR", "PT", "NM") else "clips"
    # A mammogram that was synthesised from the slices is read like any other.
    return _TOMOSYNTHESIS if is_slice and not re.search("GENERATED|2D", image_type) else None


def frames(header: "Dicom") -> int:
    return int(_text(header, "NumberOfFrames") or 1)


def is_raw(header: "Dicom") -> bool:
    """Whether the pixels are the detector's readings, not yet processed for display."""
    intent = _text(header, "PresentationIntentType") or _class_name(header).upper()
    return "PROCESSING" in intent


def origin(header: "Dicom") -> Origin:
    keys = {
        keyword: _digest(value)
        for keyword in ("PatientID", "StudyInstanceUID", "AccessionNumber")
        if not _is_placeholder(value := _text(header, keyword))
    }
    if not _is_placeholder(name := _text(header, "PatientName")):
        keys["PatientName"] = _digest(*_words(name), _text(header, "PatientBirthDate"))
    device = [_text(header, k) for k in ("Manufacturer", "ManufacturerModelName", "StationName")]
    site, modality = _text(header, "InstitutionName"), _text(header, "Modality")
    return Origin(
        keys=keys,
        device=_digest(*device) if any(device) else None,
        site=None if _is_placeholder(site) else _digest(site),
        modality=modality or None,
        laterality=(_text(header, "ImageLaterality") or _text(header, "Laterality"))[:1],
        view=_view(header),
        pixel_aspect=_pixel_aspect(header),
    )


def _pixel_aspect(header: "Dicom") -> float:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"):
        with suppress(TypeError, ValueError, ZeroDivisionError):
            height, width = map(float, header.get(keyword))
            if 0.1 < height / width < 10:
                return height / width
    return 1.0


def join_keys(path: Path) -> dict[str, str]:
    """The ids, side and view by which a table may refer to an image. They are never stored."""
    import pydicom

    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    ids = ("SOPInstanceUID", "StudyInstanceUID", "AccessionNumber", "PatientID")
    keys = {own: value for own in ids if not _is_placeholder(value := _text(header, own))}
    found = origin(header)
    return keys | {"laterality": found.laterality, "view": found.view}


def _view(header: "Dicom") -> str:
    if position := _text(header, "ViewPosition"):
        return position if position.isalpha() and len(position) <= 4 else ""
    codes = (_text(item, "CodeValue") for item in header.get("ViewCodeSequence") or ())
    return _VIEW_OF_CODE.get(next(codes, ""), "")


def _image(path: Path, header: "Dicom") -> _Image:
    found = origin(header)
    keys = found.keys
    exam = keys.get("StudyInstanceUID") or keys.get("AccessionNumber") or keys.get("PatientID")
    return _Image(
        path,
        _text(header, "SOPInstanceUID"),
        [_text(item, "ReferencedSOPInstanceUID") for item in header.get("SourceImageSequence", [])],
        exam or keys.get("PatientName") or path.parent,
        (found.laterality, found.view),
        is_raw(header),
    )


def _raw_versions(images: list[_Image]) -> list[Path]:
    """Raw images that a processed one names as its source, or whose exam has their view."""
    sources: set[str] = set()
    views = defaultdict(set)
    for image in images:
        if not image.is_raw:
            sources.update(filter(None, image.made_from))
            views[image.exam].add(image.view)

    def has_twin(raw: _Image) -> bool:
        return raw.uid in sources or any(
            all(a == b or not (a and b) for a, b in zip(raw.view, view, strict=True))
            for view in views[raw.exam]
        )

    return [image.path for image in images if image.is_raw and has_twin(image)]


def _class_name(header: "Dicom") -> str:
    """The standard's name for the SOP class, or else its UID."""
    from pydicom import config, uid

    number = _text(header, "SOPClassUID") or _text(header.file_meta, "MediaStorageSOPClassUID")
    return uid.UID(number, config.IGNORE).name


def _text(header: "Dicom", keyword: str) -> str:
    """In capitals. Read raw, since pydicom's check of a value could print it in a warning."""
    element = header.get_item(keyword)
    value = element.value if element else None
    text = value.upper().decode("latin-1") if isinstance(value, bytes) else str(value or "").upper()
    return text.strip(" \0")


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Z0-9\x80-\U0010ffff]+", text)


def _is_placeholder(text: str) -> bool:
    """Empty, all zeros, or only words such as ANONYMOUS. With a number, as in ANON0, it is none."""
    words = _words(text)
    return not "".join(words).strip("0") or (
        len(text) > 1 and all(map(_PLACEHOLDER_WORD.fullmatch, words))
    )


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
