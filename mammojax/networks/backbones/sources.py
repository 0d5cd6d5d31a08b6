"""Where a backbone's files are: on the Hugging Face hub, or on disk."""

import json
import os
import re
from pathlib import Path
from typing import Any

from mammojax.errors import InputError, first_line
from mammojax.networks.backbones import BACKBONES

WEIGHTS, CONFIG, _PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
# Commits of the short names' repositories. One without a commit follows its main branch.
REVISIONS = {
    "resnet18": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "vgg16": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "densenet121": "92007b6200e0b4a4fe68cb4e3947022a928aaaae",
    "inception_v3": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "efficientnet_b0": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "dinov2": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(?<!\.pt)(?<!\.pth)(@[\w.-]+)?")
_LONGEST_WAIT = 24 * 3600


def is_on_hub(name: str) -> bool:
    """A short name, or `owner/repository[@revision]` where no such path exists."""
    return name in BACKBONES or bool(_HUB_NAME.fullmatch(name) and not Path(name).exists())


def local_weights(source: str | Path) -> Path:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib raises for an unknown user)
    if path.is_dir():
        files = list(path.glob("*.safetensors"))
        return files[0] if len(files) == 1 else path / WEIGHTS
    return path


def local_config(weights: Path) -> dict[str, Any] | None:
    """The config beside a file, unless it could be another file's or is no model's."""
    if local_weights(weights.parent) != weights or not weights.with_name(CONFIG).is_file():
        return None
    config, preprocessor = _read(weights.with_name(CONFIG)), weights.with_name(_PREPROCESSOR)
    if not {"architecture", "model_type"} & config.keys():
        return None
    return (_read(preprocessor) if preprocessor.is_file() else {}) | config


def hub_config(name: str) -> dict[str, Any]:
    config = _read(fetch(name, CONFIG))
    preprocessor = None if "architecture" in config else _fetch_if_there(name, _PREPROCESSOR)
    return (_read(preprocessor) if preprocessor else {}) | config


def fetch(name: str, file: str) -> Path:
    if path := _fetch_if_there(name, file):
        return path
    raise InputError(f"{name}: the repository has no {file}.")


def downloaded(name: str, file: str) -> Any:
    """The file's path in the hub's cache, the cache's mark that there is no such file, or None."""
    import huggingface_hub as hub  # Slow to import.

    repository, revision = _address(name)
    return hub.try_to_load_from_cache(repository, file, revision=revision)


def _fetch_if_there(name: str, file: str) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import constants
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    repository, revision = _address(name)
    # The hub's client cannot wait for longer, which HF_HUB_ETAG_TIMEOUT may ask of it.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        found = downloaded(name, file) or hub.hf_hub_download(repository, file, revision=revision)
    except Exception as error:  # The hub's client raises its transport's errors too.
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        wanted = WEIGHTS if name in BACKBONES else f"{WEIGHTS} and its .json files into a folder"
        raise InputError(
            f"The weights of {name} could not be fetched from huggingface.co/{repository} "
            f"({first_line(error)}). Download its {wanted} yourself, and set the model's "
            "image_weights or weights to it."
        ) from error
    return Path(found) if isinstance(found, str) else None


def _address(name: str) -> tuple[str, str | None]:
    if name in BACKBONES:
        return BACKBONES[name].repository, REVISIONS.get(name)
    repository, _, revision = name.partition("@")
    return repository, revision or None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a readable config ({error}).") from error
