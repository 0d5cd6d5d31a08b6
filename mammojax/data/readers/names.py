"""What file names give away: the patient, and whether a file is an augmented copy."""

import re

_MIAS_FILM = re.compile(r"(?<![a-z])mdb(\d{3})(?!\d)", re.IGNORECASE)
_PATIENT = re.compile(r"(?<![a-z])p_(\d{5})(?!\d)", re.IGNORECASE)
_OPERATIONS = (
    "aug|augmented|copy|flip|flipped|fliplr|flipud|hflip|vflip|mirror|rot|rotate|rotated|zoom|"
    "resize|crop|shift|shear|blur|gaussianblur|noise|additivegaussiannoise|dropout|bright|"
    "brightness|contrast|linearcontrast|multiply|elastictransformation|piecewiseaffine|"
    "perspectivetransform"
)
# The original's name needs a number: `img_aug_1` and `img_aug_2` need not share one.
_COPY = re.compile(rf"(.*?\d.*?)(?:[ _-]+(?:{_OPERATIONS})[ _-]?[\d.]*)+", re.IGNORECASE)


def mias_film(name: str) -> int | None:
    match = _MIAS_FILM.search(name)
    return int(match[1]) if match else None


def patient_in(name: str) -> str | None:
    """The patient in MIAS's `mdb004` (films 3 and 4 are one woman) or CBIS-DDSM's `P_00038`."""
    if (film := mias_film(name)) is not None:
        return f"mias {(film + 1) // 2}"
    match = _PATIENT.search(name)
    return f"patient {int(match[1])}" if match else None


def original_of(stem: str) -> tuple[str, bool]:
    """The stem of the original, and whether this is a copy of it, as `scan7_rot90` is."""
    match = _COPY.fullmatch(stem)
    return (match[1] if match else stem).lower(), match is not None
