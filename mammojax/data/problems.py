"""All that is wrong with an input, reported at once, with the config keys that fix it."""

import shlex
from dataclasses import dataclass, field

from mammojax.errors import DataError, listing

_MOST_SHOWN = 10


@dataclass
class Problems:
    """Collects the faults of the input `name`."""

    name: str
    found: list[str] = field(default_factory=list)
    keys: dict[str, list[str]] = field(default_factory=dict)

    def add(self, text: str, **keys: str | list[str]) -> None:
        """`keys` are `data` keys, with the values that fix this fault."""
        self.found.append(text)
        for key, values in keys.items():
            self.keys.setdefault(key, []).extend([values] if isinstance(values, str) else values)

    def error(self) -> DataError:
        flags = [
            f"--config.data.{key}={shlex.quote(','.join(dict.fromkeys(values)))}"
            for key, values in self.keys.items()
        ]
        if len(self.found) == 1:
            text = self.found[0] + (f" Set {' '.join(flags)}" if flags else "")
        else:
            lines = listing((f"\n  - {text}" for text in self.found), _MOST_SHOWN)
            text = f"{len(self.found)} problems:" + lines.replace(", \n", "\n")
            text += f"\nSet {' '.join(flags)}" if flags else ""
        return DataError(f"{self.name}: {text}", flags)

    def raise_any(self) -> None:
        if self.found:
            raise self.error()


def refusal(name: object, text: str, **keys: str | list[str]) -> DataError:
    """The error for one fault, after which nothing more can be checked."""
    problems = Problems(str(name))
    problems.add(text, **keys)
    return problems.error()
