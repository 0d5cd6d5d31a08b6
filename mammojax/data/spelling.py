"""Recognising one name or value under the spellings that people give it."""

import re

WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0*")


def column_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"(?<=\w)-(?=\w)|[\s_.]+", " ", name.casefold()).strip()


def value_key(text: str) -> str:
    """What all spellings of a value share: case, spacing and a trailing ".0" do not count."""
    whole = WHOLE_NUMBER.fullmatch(text.strip())
    return whole[1] if whole else re.sub(r"(?<=\w)[\s_-]+(?=\w)|\s+", "-", text.strip().casefold())
