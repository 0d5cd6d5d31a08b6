"""Format 1 names our classes by the modules that held them at the time."""

import io
import re
import zipfile
from pathlib import Path

_MOVED = {
    "kan": "kan.classifier",
    "kan_regressor": "kan.regressor",
    "c45": "c45.classifier",
    "regions": "regions.classifier",
    "patches": "patches.classifier",
    "averaging": "ensembles.averaging",
    "enhanced": "ensembles.enhanced",
    "hybrid": "ensembles.hybrid",
    "screening": "ensembles.screening",
}


def with_todays_modules(path: Path) -> bytes:
    """The content of an `estimator.skops`."""
    renamed = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(renamed, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                pattern = r'(?<="__module__": "mammojax\.estimators\.)\w+(?=")'
                content = re.sub(
                    pattern, lambda own: _MOVED.get(own[0], own[0]), content.decode()
                ).encode()
            new.writestr(name, content)
    return renamed.getvalue()
