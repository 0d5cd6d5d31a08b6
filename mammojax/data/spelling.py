"""Recognising one name or value under the spellings that people give it."""

import functools
import re
import unicodedata

from mammojax.data.images.decoding import IMAGE_SUFFIXES

WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0*")

_RUN = re.compile(r"\d+|[^\W\d_]+")


@functools.lru_cache(2**17)  # Each column is asked about many times.
def column_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"(?<=\w)-(?=\w)|[\s_.]+", " ", folded(name)).strip()


def value_key(text: str) -> str:
    """What all spellings of a value share: case, spacing, a full stop and ".0" do not count."""
    text = folded(text).strip()
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|\s+", "-", text.rstrip(". "))


def runs(text: str) -> list[str]:
    """The words and numbers of a text, without case or leading zeros.

    >>> runs("Case007_L")
    ['case', '7', 'l']
    """
    return [run.lstrip("0") or "0" for run in _RUN.findall(folded(text))]


def identity_key(text: str) -> str:
    """What all spellings of an id share, such as `P-007` and `p7`, or `12` and `12.0`."""
    whole = WHOLE_NUMBER.fullmatch(text)
    return " ".join(runs(whole[1] if whole else text))


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def without_suffix(name: str) -> str:
    """A path or a cell without an image's extension. Other dots stay, as those of a UID."""
    stem, dot, ending = name.rpartition(".")
    return stem if dot + ending.lower() in IMAGE_SUFFIXES else name


def cell_key(cell: str) -> str:
    """The `identity_key` of an id, or of a path's file name."""
    return identity_key(without_suffix(cell.replace("\\", "/").rpartition("/")[2].strip()))
