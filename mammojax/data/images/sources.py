"""Where an image comes from. Nothing is decoded until it is asked for."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from mammojax.data.images.decoding import decode
from mammojax.data.images.picture import Picture, depth_gain, from_array


class Source(Protocol):
    """One image. `str()` names it in messages."""

    def stamp(self) -> str:
        """Cheap to get, and different whenever the image may be."""

    def decode(self) -> Picture: ...


def file_stamp(path: Path) -> str:
    # The change time also catches a copy that keeps the size and the modification time.
    s = path.stat()
    return f"{path.absolute()} {s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}"


@dataclass(frozen=True, slots=True)
class FileSource:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def stamp(self) -> str:
        return file_stamp(self.path)

    def decode(self) -> Picture:
        return decode(self.path)


@dataclass(frozen=True, slots=True)
class CropSource:
    """A square of another image, which must lie inside it."""

    whole: Source
    top: int
    left: int
    size: int

    def __str__(self) -> str:
        return str(self.whole)

    def stamp(self) -> str:
        return f"{self.whole.stamp()} {self.top} {self.left} {self.size}"

    def decode(self) -> Picture:
        picture = self.whole.decode()
        crop = picture.pixels[self.top : self.top + self.size, self.left : self.left + self.size]
        return picture._replace(pixels=np.ascontiguousarray(crop))


@dataclass(frozen=True, slots=True)
class DeeperSource:
    """An image of guessed depth, on the scale of a greater one."""

    guessed: Source
    depth: int

    def __str__(self) -> str:
        return str(self.guessed)

    def stamp(self) -> str:
        return f"{self.guessed.stamp()} at {self.depth} bits"

    def decode(self) -> Picture:
        picture = self.guessed.decode()
        gain = depth_gain(picture.guessed_depth, self.depth)
        return picture._replace(pixels=picture.pixels * gain, guessed_depth=self.depth)


@dataclass(frozen=True, slots=True)
class RawSource:
    """Plain 8-bit pixels somewhere in a larger file."""

    path: Path
    offset: int
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.path} at byte {self.offset}"

    def stamp(self) -> str:
        return f"{file_stamp(self.path)} {self.offset} {self.shape}"

    def decode(self) -> Picture:
        values = np.fromfile(self.path, np.uint8, math.prod(self.shape), offset=self.offset)
        return from_array(values.reshape(self.shape))


@dataclass(frozen=True, slots=True)
class LoadedSource:
    """An array, or an encoded file's content, that `load` gives on demand."""

    name: str
    digest: str
    load: Callable[[], np.ndarray | bytes]

    @classmethod
    def of(
        cls, name: str, load: Callable[[], np.ndarray | bytes], content: np.ndarray | bytes
    ) -> "LoadedSource":
        raw = (
            content
            if isinstance(content, bytes)
            else str(content.shape).encode() + content.tobytes()
        )
        return cls(name, hashlib.sha256(raw).hexdigest(), load)

    @classmethod
    def of_array(cls, name: str, values: np.ndarray) -> "LoadedSource":
        return cls.of(name, lambda: values, values)

    def __str__(self) -> str:
        return self.name

    def stamp(self) -> str:
        return self.digest

    def decode(self) -> Picture:
        content = self.load()
        return decode(content) if isinstance(content, bytes) else from_array(content)
