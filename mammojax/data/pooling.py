"""Several data sets as one. Each is a site, unless it names its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from mammojax.data.classes import UNLABELLED, listed_classes, span, wanted_positives, with_task
from mammojax.data.dataset import DataOptions, Dataset, merge_groupings, running_numbers
from mammojax.data.identity.clues import Clue
from mammojax.data.identity.duplicates import duplicate_groups
from mammojax.data.images.collection import Images
from mammojax.data.problems import refusal
from mammojax.data.spelling import column_key, value_key
from mammojax.data.tables.features import Features, feature_names
from mammojax.data.tables.reading import copied_rows
from mammojax.errors import InputError, listing

_NAMES = {
    frozenset(["benign", "normal"]): "non-malignant",
    frozenset(["benign", "malignant"]): "abnormal",
}


def pool(parts: Sequence[Dataset], options: DataOptions) -> Dataset:
    """Patients of two sets are joined by duplicates and DICOM's unique ids, never by a number.

    Args:
        parts: before `data.task` and `data.positive`, which are applied here.
    """
    names, title = _site_names(parts), " + ".join(part.name for part in parts)
    if len({part.inputs.has_images for part in parts}) > 1:
        raise InputError(f"{title}: a table cannot be pooled with images.")
    parts, options, notes = _with_common_classes(parts, options)
    starts = np.cumsum([0, *map(len, parts)])

    def stacked(key: str) -> np.ndarray | None:
        columns = [getattr(part, key) for part in parts]
        return None if any(own is None for own in columns) else np.concatenate(columns)

    def numbered(key: str) -> Any:
        """A set without this level has each sample as a unit of its own."""
        columns = [getattr(part, key) for part in parts]
        if all(own is None for own in columns):
            return None
        pairs = zip(parts, columns, starts, strict=False)
        units = [at + (np.arange(len(part)) if own is None else own) for part, own, at in pairs]
        return running_numbers(np.concatenate(units))

    def by_name(key: str, gap: Any) -> dict[str, np.ndarray]:
        tables = [getattr(part, key) for part in parts]
        return {
            name: np.concatenate(
                [
                    own.get(name, np.full(len(part), gap))
                    for part, own in zip(parts, tables, strict=True)
                ]
            ).astype(object if gap == "" else type(gap))
            for name in dict.fromkeys(name for own in tables for name in own)
        }

    originals = np.concatenate([p.originals + at for p, at in zip(parts, starts, strict=False)])
    inputs, duplicates, studies = _inputs([part.inputs for part in parts], originals, title, notes)
    origin = np.repeat(np.arange(len(parts)), np.diff(starts))
    if shared := int((pd.Series(origin).groupby(duplicates).transform("nunique") > 1).sum()):
        notes.append(f"{shared} samples have a duplicate in another set, and share its group.")
    for name, part in zip(names, parts, strict=True):
        notes += [f"{name}: {note}" for note in part.notes]
        notes += [f"{name} names no patients."] * (part.patients is None)
    clinical = [part.clinical for part in parts if part.clinical is not None]
    named = list(zip(names, parts, strict=True))
    sites = [
        np.full(len(part), name, object) if part.sites is None else f"{name}: " + part.sites
        for name, part in named
    ]
    cells = pd.concat([part.cells.reindex(range(len(part))) for part in parts], ignore_index=True)
    if "site" not in map(column_key, cells):
        cells["site"] = np.concatenate(sites)
    pooled = Dataset(
        name=title,
        inputs=inputs,
        ids=np.concatenate([f"{name}/" + part.ids for name, part in named]),
        labels=np.concatenate([part.labels for part in parts]),
        groups=merge_groupings(numbered("groups"), duplicates, studies),
        grouped_by=" and ".join(
            dict.fromkeys(w for p in parts for w in p.grouped_by.split(" and "))
        ),
        patients=numbered("patients"),
        exams=numbered("exams"),
        breasts=numbered("breasts"),
        sites=np.concatenate(sites),
        originals=originals,
        official_split=np.concatenate([part.official_split for part in parts]),
        official_only=any(part.official_only for part in parts),
        positive=parts[0].positive,
        subgroups=by_name("subgroups", ""),
        measures=by_name("measures", np.nan),
        context=by_name("context", -1),
        clinical=_common_features(clinical, title, notes) if clinical else None,
        cells=cells,
        annotations=tuple(own for p in parts for own in p.annotations or [None] * len(p)),
        duplicates=duplicates,
        fold_keys=stacked("fold_keys"),
        given_folds=stacked("given_folds"),
        synthetic=any(part.synthetic for part in parts),
        roles={f"{name}: {key}": role for name, part in named for key, role in part.roles.items()},
        left_out=dict(sum((Counter(part.left_out) for part in parts), Counter[str]())),
        notes=tuple(notes),
    )
    return with_task(pooled, options)


def _site_names(parts: Sequence[Dataset]) -> list[str]:
    """The shortest endings of their paths that tell the sets apart."""
    paths = [PurePath(part.name).parts or (part.name,) for part in parts]
    for length in range(1, max(map(len, paths)) + 1):
        if len(set(names := ["/".join(own[-length:]) for own in paths])) == len(parts):
            return names
    return [f"{names[n]} {n + 1}" for n in range(len(parts))]


def _with_common_classes(
    parts: Sequence[Dataset], options: DataOptions
) -> tuple[list[Dataset], DataOptions, list[str]]:
    """The sets under one naming of the classes, and the options that are left to apply."""
    spans = [{name: _span(name, part) for name in part.classes} for part in parts]
    if any(UNLABELLED in own for own in spans):
        return list(parts), DataOptions(), []
    if all(own for each in spans for own in each.values()):
        common = [{name: _common_name(own, spans) for name, own in each.items()} for each in spans]
        if len({name for each in common for name in each.values()}) < 2 or any(
            None in each.values() for each in common
        ):
            raise InputError(
                f"The classes of {listing(f'{p.name} ({listing(p.classes)})' for p in parts)} "
                "overlap, and cannot be merged into common ones."
            )
        positive = None
    elif len({frozenset(map(value_key, own)) for own in spans}) == 1 and _agree(parts):
        spelled = {value_key(name): name for name in parts[0].classes}
        common = [{name: spelled[value_key(name)] for name in own} for own in spans]
        positive = parts[0].positive
    else:
        common, positive = [_two_classes(part, options) for part in parts], "positive"
        options = DataOptions()
    notes = [
        f"{part.name}: {name!r} is pooled as {own!r}."
        for part, each in zip(parts, common, strict=True)
        for name, own in each.items()
        if name != own
    ]
    renamed = [
        replace(
            part, labels=np.array([each[own] for own in part.labels], object), positive=positive
        )
        for part, each in zip(parts, common, strict=True)
    ]
    return renamed, options, notes


def _agree(parts: Sequence[Dataset]) -> bool:
    return len({part.positive for part in parts} - {None}) <= 1


def _span(name: str, part: Dataset) -> frozenset[str] | None:
    """Also of 0 and 1 under a heading that names the disease."""
    if (own := span(name)) or not part.disease:
        return own
    sick = span(part.disease) or frozenset()
    return sick if name == part.positive else frozenset(["normal", "benign", "malignant"]) - sick


def _common_name(own: Any, spans: list[dict[str, Any]]) -> Any:
    """Classes that overlap become one, named for all that it covers; None if that is everything."""
    others = [other for each in spans for other in each.values()]
    for _ in range(2):
        own = own.union(*(other for other in others if other & own))
    return next(iter(own)) if len(own) == 1 else _NAMES.get(own)


def _two_classes(part: Dataset, options: DataOptions) -> dict[str, str]:
    """The disease against the rest, where the classes' names do not match."""
    sick = listed_classes(wanted_positives(options), part.classes)
    if not sick and (positive := with_task(part, DataOptions()).positive):
        sick = [positive]
    if not sick:
        raise refusal(
            part.name,
            f"its classes, {listing(part.classes)}, cannot be matched to the other sets'. List "
            "each set's name for the disease.",
            positive=[*wanted_positives(options), "CLASS"],
        )
    return {name: "positive" if name in sick else "negative" for name in part.classes}


def _inputs(
    parts: list[Any], originals: np.ndarray, title: str, notes: list[str]
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The pooled inputs, their duplicates, and their DICOM studies."""
    alone = np.arange(len(originals))
    if not parts[0].has_images:
        features = _common_features(parts, title, notes)
        copies = copied_rows(features.values)
        return features, alone if copies is None else copies, alone
    infos = [info for part in parts for info in part.infos]
    images = Images.of([source for part in parts for source in part.sources], infos)
    searched, member_of = np.unique(originals, return_inverse=True)
    studies = Clue.of_keys("", [info.keys.get("StudyInstanceUID") for info in infos], "study")
    duplicates = duplicate_groups([infos[row] for row in searched])[member_of]
    return images, duplicates, studies.trusted().grouping


def _common_features(parts: list[Features], title: str, notes: list[str]) -> Features:
    """The columns that all sets have. One that a set lacks would tell the sets apart."""
    keyed = [{column_key(name): name for name in part.schema} for part in parts]
    schema, renames = {}, [dict[str, str]() for _ in parts]
    for key, name in keyed[0].items():
        kinds = [
            part.schema[own[key]] for part, own in zip(parts, keyed, strict=True) if key in own
        ]
        if len(kinds) == len(parts) and len({own is None for own in kinds}) == 1:
            schema[name] = sorted({value for own in kinds for value in own or ()}) or None
            for rename, own in zip(renames, keyed, strict=True):
                rename[own[key]] = name
    if not schema:
        raise InputError(f"{title}: the tables have no feature column in common.")
    pairs = list(zip(parts, renames, strict=True))
    if dropped := dict.fromkeys(
        name for part, own in pairs for name in part.schema if name not in own
    ):
        notes.append(
            f"Not used, since a set lacks them or has them in another form: {listing(dropped)}."
        )
    frames = (
        pd.DataFrame(
            part.values, columns=feature_names({own.get(n, n): c for n, c in part.schema.items()})
        )
        for part, own in pairs
    )
    wanted = feature_names(schema)
    values = np.vstack([frame.reindex(columns=wanted, fill_value=0.0) for frame in frames])
    return Features(values, schema, parts[0].missing)
