"""Folders as timm and Transformers save them, with seeded tensors."""

import gzip
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from references.make_timm import seeded_tensor

FAMILIES = json.loads(
    gzip.decompress((Path(__file__).parent / "references/families.json.gz").read_bytes())
)


def backbone_folder(name, folder, configs=True, **changes):
    """`changes` go into its config.json."""
    case = (FAMILIES["seeded"] | FAMILIES["unsupported"])[name]
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {key: np.asarray(seeded_tensor(key, own)) for key, own in case["shapes"].items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    for file, content in case["configs"].items() if configs else ():
        (folder / file).write_text(json.dumps(content | (changes if file == "config.json" else {})))
    return str(folder)
