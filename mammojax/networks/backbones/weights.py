"""Loading a backbone by its name or from its file, and saving it."""

import functools
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from mammojax.errors import InputError, first_line, listing
from mammojax.networks.backbones import BACKBONES, Backbone, from_json, sources, to_json
from mammojax.networks.backbones.inference import (
    Design,
    Unsupported,
    design_of,
    infer_network,
    timm_design,
)
from mammojax.networks.backbones.layouts import Tensors, in_our_layout

Weights = dict[str, dict[str, np.ndarray]]

# Kernels are (out, in, height, width) in the files, and (height, width, in, out) here.
_FROM_FILE, _TO_FILE = (2, 3, 1, 0), (3, 2, 0, 1)
# The key of the architecture in the metadata of the files that we write.
_ARCHITECTURE = "mammojax.architecture"


class Pretrained(NamedTuple):
    network: Backbone
    weights: Weights

    def digest(self) -> str:
        digest = hashlib.sha256(to_json(self.network).encode())
        for tensor in jax.tree.leaves(self.weights):
            digest.update(tensor)
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        """As one file, which `load_backbone` reads with no config and no download."""
        tensors = {
            k: _reordered(t, _TO_FILE) for own in self.weights.values() for k, t in own.items()
        }
        path.write_bytes(safetensors.numpy.save(tensors, {_ARCHITECTURE: to_json(self.network)}))


def names_a_backbone(name: str) -> bool:
    """Whether it has the form of a short name, a hub name, a path or one of timm's names."""
    return name in BACKBONES or _is_path(name) or bool(timm_design(name))


def load_backbone(name: str, weights: str | Path | None = None) -> Pretrained:
    """Every tensor must be there and be used: nothing starts at random, and nothing is left out.

    Args:
        name: a short name, a name on the Hugging Face hub, or a safetensors file or its folder.
            With `weights`, also one of timm's architectures.
        weights: a file or folder to read in place of a download.
    """
    design = None
    if weights is None and sources.is_on_hub(name):
        design = _named_design(name)  # First, so that nothing unsupported is downloaded.
        path, label = _download(name), name
    else:
        path = sources.local_weights(weights or name)
        label = str(path)
        if weights is None and not _is_path(name):
            raise _unknown(name)
    tensors, architecture = _read(path)
    if name in BACKBONES:
        return _filled(BACKBONES[name].network, in_our_layout(tensors), label, name)
    with _refusing(label):
        tensors = in_our_layout(tensors)
        if architecture:
            return _filled(from_json(architecture), tensors, label)
        if not names_a_backbone(name):
            raise _unknown(name)
        if design is None:
            config = sources.local_config(path)
            design = design_of(config) if config else _named_design(name) if weights else None
        network = infer_network({key: tensor.shape for key, tensor in tensors.items()}, design)
        pretrained = _filled(network, tensors, label)
    if design is None:
        _note_assumption(label, network)
    return pretrained


def weights_identity(name: str, path: str | Path | None) -> str | None:
    """A file's content, or the hub's commit. Downloads no weights; None if there is no telling."""
    try:
        if path is not None or not sources.is_on_hub(name):
            return load_backbone(name, path).digest()
        if name not in BACKBONES:
            return sources.fetch(name, sources.CONFIG).parent.name
    except InputError:
        return None
    cached = None if name in sources.REVISIONS else sources.downloaded(name, sources.WEIGHTS)
    return Path(cached).parent.name if isinstance(cached, str) else sources.REVISIONS.get(name)


@functools.cache
def expected_shapes(backbone: Backbone | str) -> dict[str, dict[str, jax.ShapeDtypeStruct]]:
    """The variables of a network, or of a short name's."""
    network = BACKBONES[backbone].network if isinstance(backbone, str) else backbone
    side = max(96, network.smallest_image)
    return jax.eval_shape(lambda: network.init(jax.random.key(0), jnp.zeros((1, side, side, 1))))


def load_weights(name: str, path: str | Path | None = None) -> Weights:
    return load_backbone(name, path).weights


def _is_path(name: str) -> bool:
    path = Path(name)
    return bool(name) and (path.name != name or path.suffix == ".safetensors" or path.exists())


def _unknown(name: str) -> InputError:
    return InputError(
        f"No backbone is named {name!r}. Choose from {listing(BACKBONES, 20)}, or give a full hub "
        "name such as timm/resnet34.a1_in1k, a safetensors file or its folder."
    )


def _download(name: str) -> Path:
    return sources.fetch(name, sources.WEIGHTS)


def _named_design(name: str) -> Design | None:
    if name in BACKBONES or not sources.is_on_hub(name):
        return timm_design(name)
    with _refusing(name):
        return design_of(sources.hub_config(name))


def _read(path: Path) -> tuple[Tensors, str | None]:
    """The tensors, and the architecture if the file is one of ours."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys, metadata = file.keys(), file.metadata() or {}
            return {key: file.get_tensor(key) for key in keys}, metadata.get(_ARCHITECTURE)
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: not a readable safetensors file ({error}).") from error


def _filled(network: Backbone, tensors: Tensors, label: str, name: str | None = None) -> Pretrained:
    shapes = expected_shapes(network)
    wanted = {key: own.shape for kind in shapes.values() for key, own in kind.items()}
    ours = {key: _reordered(tensors.pop(key), _FROM_FILE) for key in wanted if key in tensors}
    unfit = [key for key in wanted if key not in ours or ours[key].shape != wanted[key]]
    if unfit or tensors:
        fault = "lacks or misshapes" if unfit else "also has"
        cause = f"it {fault} {listing(unfit or tensors, 3)}"
        if name is None:
            raise Unsupported(f"read as {type(network).__name__}, {cause}")
        raise InputError(
            f"{label}: not timm's {name}; {cause}. For another size, name the file itself as the "
            "backbone."
        )
    weights = {kind: {key: ours[key] for key in keys} for kind, keys in shapes.items()}
    return Pretrained(network, weights)


@contextmanager
def _refusing(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{label}: not a backbone that mammojax implements: {cause}. It has the plain ResNet, "
            "VGG, DenseNet, Inception v3, EfficientNet, ConvNeXt, ViT and DINOv2. Any other model "
            "can be image_features as a function from images to features."
        ) from error


@functools.cache
def _note_assumption(label: str, network: Backbone) -> None:
    logging.getLogger(__name__).warning(
        f"{label} has no config.json beside it, so it is taken for a standard "
        f"{type(network).__name__} with an input mean of {network.mean} and a standard deviation "
        f"of {network.deviation}."
    )


def _reordered(tensor: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(tensor.transpose(axes) if tensor.ndim == 4 else tensor, np.float32)
