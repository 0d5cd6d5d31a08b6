"""Which class of a labelled data set is which class of a saved model."""

from typing import NamedTuple

from mammojax.data.classes import listed_classes, span
from mammojax.data.spelling import value_key
from mammojax.errors import InputError, listing

_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f", "positive", "negative"}


class Matching(NamedTuple):
    """The common name that each of a model's classes, and of a data set's, is scored under."""

    ours: dict[str, str]
    theirs: dict[str, str]
    is_assumed: bool = False
    """Whether codes were assumed to mean the same to the model and in the data."""


def match_classes(
    ours: list[str],
    theirs: list[str],
    source: str,
    our_positive: str | None = None,
    their_positive: str | None = None,
) -> Matching:
    """Match names by their meaning, and two codes by which of them is the positive class.

    Finer classes, such as benign and malignant, are merged to match a coarser one like abnormal.
    A class of the data that is known by name but not to the model gets none.

    >>> match_classes(["benign", "malignant", "normal"], ["cancer", "non-cancer"], "").ours
    {'benign': 'non-cancer', 'malignant': 'malignant', 'normal': 'non-cancer'}
    >>> match_classes(["0", "1"], ["0", "1"], "", our_positive="0", their_positive="1").theirs
    {'0': '1', '1': '0'}
    """
    has_codes = _are_codes(ours) or _are_codes(theirs)
    is_binary = len(ours) == 2 and len({*theirs, their_positive}) <= 2
    if not (has_codes and is_binary and our_positive and their_positive):
        return Matching(*_by_name(ours, theirs, source), is_assumed=has_codes)
    # A model may have been scored for benign, but a code stands for the disease.
    sick = max(ours, key=lambda name: ("malignant" in _span(name), name == our_positive))
    (healthy,) = set(ours) - {sick}
    their_names = {name: sick if name == their_positive else healthy for name in theirs}
    return Matching({name: name for name in ours}, their_names)


def match_list(
    ours: list[str], our_positive: str, wanted: list[str], theirs: list[str]
) -> Matching | None:
    """For data whose `wanted` classes were merged into one: merge the model's classes alike.

    Where the list names none of them, it stands for the model's positive class. None if the two
    classes of a model are simply to be matched.

    >>> match_list(["benign", "cancer", "normal"], "cancer", ["B", "M"], ["negative"]).ours
    {'benign': 'positive', 'cancer': 'positive', 'normal': 'negative'}
    """
    if len(wanted) < 2 or not set(theirs) <= {"positive", "negative"}:
        return None
    covered = frozenset().union(*(span(value) or () for value in wanted))
    sick = [name for name in ours if name not in _ANSWERS and _span(name) <= covered]
    if len(ours) > 2:
        sick += listed_classes(wanted, ours)
    elif len(sick) != 1:
        return None
    names = {name: "positive" if name in (sick or [our_positive]) else "negative" for name in ours}
    if "negative" not in names.values():
        raise InputError(f"data.positive lists all of the model's classes, {listing(ours)}.")
    return Matching(names, {name: name for name in theirs})


def _by_name(
    ours: list[str], theirs: list[str], source: str
) -> tuple[dict[str, str], dict[str, str]]:
    own_names, their_names = {name: name for name in ours}, {}
    for name in theirs:
        same = [own for own in ours if value_key(own) == value_key(name)]
        shared = same or [own for own in ours if _span(own) & _span(name)]
        if len(shared) == 1 and _span(name) <= _span(shared[0]):
            their_names[name] = shared[0]
        elif shared and all(_span(own) < _span(name) for own in shared):
            their_names[name] = shared[0]
            own_names |= dict.fromkeys(shared, name)
        elif shared or not span(name):
            remedy = (
                "Name the code of the disease with --config.data.positive=CODE."
                if _are_codes(theirs) and len(ours) == len(theirs) == 2
                else "Rename it, or merge classes with --config.data.task."
            )
            raise InputError(
                f"{source}: its class {name!r} cannot be matched to the model's classes, "
                f"{listing(ours)}. {remedy}"
            )
    if not their_names or len(set(own_names.values())) < 2:
        raise InputError(
            f"{source}: its classes, {listing(theirs)}, cannot test a model that tells apart "
            f"{listing(ours)}."
            + " List those that count as positive in --config.data.positive."
            * _are_codes(ours)
        )
    return own_names, {name: own_names[own] for name, own in their_names.items()}


def _are_codes(names: list[str]) -> bool:
    """Numbers, and answers such as yes or positive, mean whatever their column's heading asks."""
    return all(key in _ANSWERS or not any(map(str.isalpha, key)) for key in map(value_key, names))


def _span(name: str) -> frozenset[str]:
    return span(name) or frozenset([value_key(name)])
