"""timm's safetensors files as a backbone's variables, and back."""

import functools
import hashlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from mammojax.errors import InputError, first_line, listing
from mammojax.networks.backbones import BACKBONES

Weights = dict[str, dict[str, np.ndarray]]

# Kernels are (out, in, height, width) in the files, and (height, width, in, out) here.
_FROM_FILE, _TO_FILE = (2, 3, 1, 0), (3, 2, 0, 1)
_FILE = "model.safetensors"
# Commits of the hub's repositories. A backbone without one follows its main branch.
REVISIONS = {
    "resnet18": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "vgg16": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "densenet121": "92007b6200e0b4a4fe68cb4e3947022a928aaaae",
    "inception_v3": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "efficientnet_b0": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "dinov2": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}


@functools.cache
def expected_shapes(name: str) -> dict[str, dict[str, jax.ShapeDtypeStruct]]:
    network = BACKBONES[name].network
    return jax.eval_shape(lambda: network.init(jax.random.key(0), jnp.zeros((1, 96, 96, 1))))


def load_weights(name: str, path: str | Path | None = None) -> Weights:
    """The variables of backbone `name`, from a file or else from the Hugging Face hub.

    Every tensor must be there with the right shape: nothing starts at random.
    """
    path = _download(name) if path is None else Path(path).expanduser()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            present = set(file.keys())
            weights = {
                kind: {
                    key: _reordered(file.get_tensor(key), _FROM_FILE)
                    for key in shapes
                    if key in present
                }
                for kind, shapes in expected_shapes(name).items()
            }
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: not a readable safetensors file ({error}).") from error
    unfit = [
        key
        for kind, shapes in expected_shapes(name).items()
        for key, wanted in shapes.items()
        if key not in weights[kind] or weights[kind][key].shape != wanted.shape
    ]
    if unfit:
        raise InputError(f"{path}: not timm's {name}; it lacks or misshapes {listing(unfit, 3)}.")
    return weights


def save_weights(weights: Weights, path: Path) -> None:
    tensors = {key: _reordered(t, _TO_FILE) for kind in weights.values() for key, t in kind.items()}
    path.write_bytes(safetensors.numpy.save(tensors))


def weights_digest(weights: Weights) -> str:
    digest = hashlib.sha256()
    for tensor in jax.tree.leaves(weights):
        digest.update(tensor)
    return digest.hexdigest()


def weights_identity(name: str, path: str | Path | None) -> str | None:
    """A file's content, or the hub's commit. Downloads nothing; None if there is no telling yet."""
    if path is None:
        cached = None if name in REVISIONS else _downloaded(name)
        return cached.parent.name if cached else REVISIONS.get(name)
    try:
        return weights_digest(load_weights(name, path))
    except InputError:
        return None


def _reordered(tensor: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(tensor.transpose(axes) if tensor.ndim == 4 else tensor, np.float32)


def _downloaded(name: str) -> Path | None:
    import huggingface_hub as hub  # Slow to import.

    repository = BACKBONES[name].repository
    cached = hub.try_to_load_from_cache(repository, _FILE, revision=REVISIONS.get(name))
    return Path(cached) if isinstance(cached, str) else None


def _download(name: str) -> Path:
    import huggingface_hub as hub

    repository = BACKBONES[name].repository
    try:
        return _downloaded(name) or Path(
            hub.hf_hub_download(repository, _FILE, revision=REVISIONS.get(name))
        )
    except Exception as error:  # The hub's client raises its transport's errors too.
        raise InputError(
            f"The weights of {name} could not be fetched from huggingface.co/{repository} "
            f"({first_line(error)}). Download its {_FILE} yourself, and set the model's "
            "image_weights or weights to it."
        ) from error
