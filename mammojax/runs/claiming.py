"""Finding a run's folder and taking it, also where another version of mammojax wrote it."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from mammojax.errors import InputError, occupied
from mammojax.files import SCRATCH_PREFIX, atomic, remove, write_json
from mammojax.files.ours import RESULT_FILES, RUN_FILES
from mammojax.models.inputs import several
from mammojax.networks.backbones.weights import weights_identity
from mammojax.runs.identity import Record, config_changes, difference, maker
from mammojax.runs.workdir import Workdir
from mammojax.training import hosts

FORMAT_VERSION = 2

_log = logging.getLogger(__name__)
_RUNS = Path("runs")
# Stands for the code of a workdir in format 1, which did not record it.
_FIRST_CODE = "format-1"
_UNREADABLE = OSError, ValueError, KeyError, TypeError, AttributeError


@hosts.by_leader
def default_workdir(record: Record) -> str:
    """The folder under `runs/` that holds this run, or else a new one."""
    own = _RUNS / record["run"]
    for config in [] if own.exists() else sorted(_RUNS.glob("*/config.json")):
        with suppress(*_UNREADABLE):
            stored = _stored(config.parent)
            # Its name was derived otherwise if it began in format 1, or if weights have gone since.
            codes = [earlier["code"] for earlier in (stored, *stored["earlier"].values())]
            is_current = maker(stored) == maker(record) or _FIRST_CODE in codes
            if is_current and not difference(stored, record):
                return str(config.parent)
            if stored["data"] == record["data"] and (why := _regrouped(config.parent, record)):
                _log.warning("%s: %s Its files stay as they are.", config.parent, why)
    return str(own)


@contextmanager
def claim(path: Path, record: Record) -> Iterator[Workdir]:
    """Hold `path` for the run that `record` describes, and keep `record` as its config.json."""
    with ExitStack() as held:
        _take(path, record, held)
        if hosts.anywhere(not _is_of(path, record)):
            raise InputError(
                f"{path}: every host must see this one folder, and have the same config, data and "
                "versions."
            )
        yield Workdir(path)


def _is_of(path: Path, record: Record) -> bool:
    config = path / "config.json"
    return config.exists() and json.loads(config.read_bytes())["run"] == record["run"]


@hosts.by_leader
def _take(path: Path, record: Record, held: ExitStack) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: the workdir is a file.")
    _work_so_far(path, record)
    path.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(filelock.FileLock(path / ".lock").acquire(blocking=False))
    except filelock.Timeout as error:
        raise InputError(f"{path}: another run is working in this folder.") from error
    stored = _work_so_far(path, record)
    # What a killed run was writing.
    for place in ("", "figures/", "models/", "folds/*/", "earlier/*/"):
        for scratch in path.glob(f"{place}{SCRATCH_PREFIX}*"):
            remove(scratch)
    weights = {key: own for key, own in record["weights"].items() if own}
    content = {"format": FORMAT_VERSION, **record, "weights": weights, "earlier": {}}
    if stored:
        if maker(stored) != maker(record):
            _keep_results(path, stored)
        makers = {
            folds.name: stored["earlier"].get(folds.name, maker(stored))
            for folds in path.glob("folds/*/")
        }
        content["earlier"] = {name: own for name, own in makers.items() if own != maker(record)}
        content["weights"] = stored["weights"] | weights
        if makers:  # Those that the training began on.
            content |= {key: stored[key] for key in ("device", "devices", "processes")}
    write_json(path / "config.json", content)


def _work_so_far(path: Path, record: Record) -> Record | None:
    """The record of this run's earlier work here, if any. Anything else here is refused."""
    present = [name for name in RUN_FILES if (path / name).exists()]
    if not present:
        return None
    try:
        stored = _stored(path)
        why = difference(stored, record)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise occupied(path, present) from error
    if present == ["config.json"]:  # It failed before it finished anything.
        return None
    if why:
        problem = _regrouped(path, record) or f"holds a different run ({why})."
        raise InputError(
            f"{path}: {problem} Its files stay as they are. Choose another --workdir, or leave "
            "it out."
        )
    return stored


def _stored(path: Path) -> Record:
    """A workdir's config.json, in today's format."""
    stored = json.loads((path / "config.json").read_bytes())
    if stored["format"] > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer version of mammojax. Upgrade to open it.")
    if stored["format"] == 1:
        weights = _weights_in_models(path, stored["config"].get("models", {}))
        stored |= {"code": _FIRST_CODE, "weights": weights, "precision": {}, "earlier": {}}
    return stored


def _weights_in_models(path: Path, entries: dict[str, Record]) -> dict[str, str]:
    """Format 1 did not record its weights, but a saved model has a copy of its frozen ones."""
    copies = {
        file: (backbone, path / "models" / name / f"{backbone}.safetensors")
        for name, entry in entries.items()
        for backbone, file in zip(
            several(entry.get("image_features")), several(entry.get("image_weights")), strict=False
        )
        if file and (path / "models" / name).exists()
    }
    return {file: own for file, copy in copies.items() if (own := weights_identity(*copy))}


def _regrouped(path: Path, record: Record) -> str | None:
    """What to say if another version ran this config on these samples, but grouped them anew."""
    with suppress(*_UNREADABLE):
        stored, data = _stored(path), json.loads((path / "metrics.json").read_bytes())["data"]
        is_same = data["samples"] == record["samples"] and not config_changes(stored, record)
        if is_same and maker(stored) != maker(record) and data["groups"] != record["groups"]:
            risk = " The earlier splits may have divided a patient, which inflates the scores."
            return (
                f"another version of mammojax found {data['groups']} groups in {data['samples']} "
                f"samples (by {data['grouped_by']}), where this one finds {record['groups']}."
                + risk
                * (record["groups"] < data["groups"])
            )
    return None


def _keep_results(path: Path, stored: Record) -> None:
    """Copy what another version reported, since this one will score the folds in its own way."""
    for name in ("config.json", *RESULT_FILES):
        source, copy = path / name, Workdir(path).earlier(stored) / name
        if source.exists() and not copy.exists():
            with atomic(copy) as scratch:
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, scratch)
