"""Which images are masks, and whose. Content and pairing decide; a name is only a hint."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from mammojax.data.spelling import runs, without_suffix

# A mask's name may extend its image's, as in `_mask_2` or `_other1`.
_MOST_EXTRA_RUNS = 3
_SHARE = 0.9

_Name = tuple[list[str], list[str]]


def pair_masks(
    ids: Sequence[str], flat: Collection[int], blank: Collection[int], known: Collection[int]
) -> dict[int, int | None]:
    """For each mask among `ids`, the place of its image, or None if that is missing.

    Args:
        flat: the files whose content could be a mask's.
        blank: those of them that mark nothing, as the masks of normal scans do.
        known: the files that a name or a table says are masks.
    """
    suspects = {*flat, *known}
    if not suspects or len(suspects) == len(ids):
        return dict.fromkeys(known)
    names = [_name(own) for own in ids]
    words = [{run for run in (*folders, *stem) if run.isalpha()} for folders, stem in names]
    in_all = Counter(word for own in words for word in own)
    in_suspects = Counter(word for row in suspects for word in words[row])
    # Such as `masks`, `gt` and `seg`; and `images`, which only the images' paths have.
    markers = {word for word, count in in_suspects.items() if count >= _SHARE * in_all[word]}
    one_sided = markers | (in_all.keys() - in_suspects.keys())

    def partners(masks: set[int]) -> dict[int, int | None]:
        index = defaultdict(list)
        for row in (row for row in range(len(ids)) if row not in masks):
            for key in _keys(names[row], one_sided, 0):
                index[key].append(row)
        found = {
            row: (index.get(key, ()) for key in _keys(names[row], one_sided, _MOST_EXTRA_RUNS))
            for row in masks
        }
        return {row: next((o[0] for o in own if len(o) == 1), None) for row, own in found.items()}

    sure = {row for row, image in partners(suspects).items() if image is not None} - set(blank)
    # Empty, damaged and orphaned masks are named as the sure ones are.
    shared = Counter(word for row in sure for word in words[row] & markers)
    proven = {word for word, count in shared.items() if count >= min(3, len(sure))}
    folders = Counter(ids[row].rpartition("/")[0] for row in sure)
    mixed = {own.rpartition("/")[0] for row, own in enumerate(ids) if row not in suspects}
    by_word = {row for row, own in enumerate(words) if own & proven}
    by_folder = {row for row in suspects if ids[row].rpartition("/")[0] in folders.keys() - mixed}
    return partners({*known, *sure, *by_word, *by_folder})


def _name(path: str) -> _Name:
    folder, _, stem = without_suffix(path).rpartition("/")
    return runs(folder), runs(stem)


def _keys(name: _Name, dropped: set[str], extra: int) -> list[tuple]:
    """What a mask's path may share with its image's, the most exact first."""
    folders, stem = name
    place = tuple(run for run in folders if run not in dropped)
    bare = [run for run in stem if run not in dropped]
    # What follows a marker, as the 2 of `_mask_2`, is no part of the image's name.
    cuts = [own[: len(own) - n] for own in (stem, bare) for n in range(min(extra + 1, len(own)))]
    stems = [tuple(own) for own in cuts]
    keys = [(where, own) for own in stems for where in (place, None)]
    return list(dict.fromkeys([*keys, *[(place, ())] * (not bare)]))
