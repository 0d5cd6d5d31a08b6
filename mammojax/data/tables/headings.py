"""What a column's heading hints at. Its values have the last word."""

import re
from pathlib import Path

import numpy as np

from mammojax.data.dataset import DataOptions
from mammojax.data.identity.clues import (
    PATIENT_WORDS,
    SITE_WORDS,
    STUDY_WORDS,
)
from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables.labels import named
from mammojax.data.tables.sheet import Sheet, is_missing

# Patterns for a whole name, lower case and without spaces.
_ID_WORD = "(id|uid|identifier|no|nr|num|number|nummer|code|codenumber|name|#)"
PATIENT = re.compile(
    f"({PATIENT_WORDS}){_ID_WORD}?|(pat|pt){_ID_WORD}|id(del?|du)?({PATIENT_WORDS})|pid|mrn"
    "|(full)?name"
)
SAMPLE = re.compile(
    f"(sample|case|record|row|image|specimen|file){_ID_WORD}?|{_ID_WORD}|index|idx|(file|image)?path|unnamed:\\d+"
)
FILE = re.compile("image|img|file|path|row")
STUDY = re.compile(f"({STUDY_WORDS})(instance)?{_ID_WORD}?")
PERSONAL = re.compile(
    r"(patient)?((first|last|given|family|middle|maiden|sur|fore)name|initials|dob|birthda(te|y)"
    r"|dateofbirth|address|phone|email)"
)
_SITE = re.compile(f".*({SITE_WORDS}).*")
SITE_ALONE = re.compile(f"(site|hospital|centre|center|clinic|institution){_ID_WORD}?")
AGE = re.compile(r"\b(age|alter|edad|idade|âge|età)\b")
MARKS = re.compile(r"\b(marks?|marked|cali?pers?|callipers?|doppler|resolution)\b")
# Any other name with the word "id" at one end: site_id, StudyUID.
_OTHER_ID = re.compile(r"(?i:^id[\s_.-].*|.*[\s_.-]u?id)|.*[a-z](U?ID|Id)")
_SUBSETS = {
    **dict.fromkeys(["train", "training", "val", "valid", "validation", "dev"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Other ways to write a date than `DATE` knows from names: with a short year, or a month's name.
DATE_HEADING = re.compile(r"(date|datum|fecha)\b|^date|\bdob\b")


def own_columns(sheet: Sheet, options: DataOptions) -> dict[str, str]:
    """The columns that `data.site` and `data.fold` name. The latter may name a file instead."""
    is_file = options.fold is not None and Path(options.fold).expanduser().is_file()
    given = {"site": options.site, "fold": None if is_file else options.fold}
    return {key: sheet.find(name, f"data.{key}") for key, name in given.items() if name}


def patient_columns(sheet: Sheet) -> list[str]:
    return named(sheet, PATIENT)


def subset_of(name: str) -> str:
    """The set that `name` stands for: "train", "test" or "". Validation counts as training."""
    return _SUBSETS.get(value_key(name).removesuffix("-set"), "")


def is_site(name: str) -> bool:
    return bool(_SITE.fullmatch(column_key(name)))


def is_named_id(name: str) -> bool:
    key = column_key(name).replace(" ", "")
    return bool(_OTHER_ID.fullmatch(name) or SAMPLE.fullmatch(key) or PATIENT.fullmatch(key))


def hints_at_identity(name: str) -> bool:
    """Whether a column of whole numbers may be an id, a person's detail or a date, by its name."""
    key = column_key(name)
    is_personal = PERSONAL.fullmatch(key.replace(" ", "")) or DATE_HEADING.search(key)
    return bool(is_personal or key in ("group", "column 1") or is_named_id(name))


def sample_ids(sheet: Sheet) -> np.ndarray:
    """The sheet's own sample ids, or else row numbers from 1. A repeat gets "#2" and so on."""
    people = patient_columns(sheet)
    columns = [
        name
        for name in named(sheet, SAMPLE)
        if name not in people and not is_missing(sheet.cells[name]).any()
    ]
    if not columns:
        return np.array([str(row + 1) for row in range(len(sheet.cells))], object)
    ids = sheet.cells[min(columns, key=lambda name: column_key(name) != "id")]
    repeat = ids.groupby(ids).cumcount() + 1
    return ids.where(repeat == 1, ids + "#" + repeat.astype("str")).to_numpy(object)
