"""Recognising one name or value under the spellings that people give it."""

import re
import unicodedata

WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0*")


def column_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"(?<=\w)-(?=\w)|[\s_.]+", " ", _folded(name)).strip()


def value_key(text: str) -> str:
    """What all spellings of a value share: case, spacing, a full stop and ".0" do not count."""
    text = _folded(text).strip()
    if whole := WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|\s+", "-", text.rstrip(". "))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
