"""The migration of saved models in format 1, whose estimator is an archive of skops."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mammojax.models.encoding import Arrays, Encoder

_REPLACED = {"mammojax.AdaBoostClassifier": "sklearn.ensemble.AdaBoostClassifier"}


def migrated(archive: Path) -> tuple[Any, Arrays, dict[str, str]]:
    """The estimator as format 2 stores it: JSON, arrays, and the version of scikit-learn.

    Only the layout changes. Nothing is imported or built here, so the same limits on trust apply.
    """
    with zipfile.ZipFile(archive) as files:
        translation = _Translation(files)
        tree = translation(json.loads(files.read("schema.json")))
    version = tree["state"]["dict"]["_sklearn_version"]
    return tree, translation.encode.arrays, {"scikit-learn": version}


class _Translation:
    def __init__(self, files: zipfile.ZipFile) -> None:
        self.files, self.encode = files, Encoder()

    def __call__(self, node: dict[str, Any]) -> Any:
        module, kind, content = node["__module__"], node["__class__"], node.get("content", {})
        name = f"{'mammojax' if module.startswith('mammojax.') else module}.{kind}"
        name = _REPLACED.get(name, name)
        match node["__loader__"]:
            case "JsonNode":
                return self.encode(json.loads(content))
            case "ListNode":
                return [self(item) for item in content]
            case "TupleNode":
                return {"tuple": [self(item) for item in content]}
            case "DictNode":
                return self._dictionary(node)
            case "DefaultDictNode":
                return self(content["main"])
            case "NdArrayNode" if node["type"] == "json":
                return {"objects": [self(item) for item in content], "shape": [len(content)]}
            case "NdArrayNode":
                array = np.load(io.BytesIO(self.files.read(node["file"])), allow_pickle=False)
                return self.encode(array if kind == "ndarray" else array[()])
            case "DTypeNode":
                return {"dtype": self(content)}
            case "TypeNode":
                return {"code": name}
            case "BytearrayNode":
                return self.encode(bytearray(self.files.read(node["file"])))
            case "ObjectNode":
                return {"new": name, "id": -1, "state": self(content)}
            case "TreeNode":
                arguments = self(node["__reduce__"]["args"])["tuple"]
                return {"call": name, "id": -1, "arguments": arguments, "state": self(content)}
        raise ValueError(f"it holds a {name}, which format 1 never did")

    def _dictionary(self, node: dict[str, Any]) -> dict[str, Any]:
        entries = {key: self(own) for key, own in node["content"].items()}
        kinds = [own["__class__"] for own in node["key_types"]["content"]]
        if set(kinds) <= {"str"}:
            return {"dict": entries}
        keys = zip(entries, kinds, strict=True)
        return {"pairs": [[k if "str" in kind else json.loads(k), entries[k]] for k, kind in keys]}
