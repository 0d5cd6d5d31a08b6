"""What models see of a set of samples. `Features` and `Images` are the two implementations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

from mammojax.errors import InputError

if TYPE_CHECKING:
    from mammojax.data.images.collection import ImageInfo, Images
    from mammojax.data.tables.features import Features


class Inputs(ABC):
    """A table's rows or an image set.

    Attributes:
        infos: what is known of each image. A table has none.
    """

    has_images: ClassVar[bool]
    infos: Sequence["ImageInfo"]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self, rows: np.ndarray) -> Self:
        """The samples with these row numbers."""

    @abstractmethod
    def digest(self) -> str:
        """Equal for equal content, wherever the files lie."""

    @abstractmethod
    def profile(self, rows: np.ndarray, image_size: int | None) -> np.ndarray:
        """(rows, numbers): a label-free description, for out-of-distribution detection."""

    def gaps(self) -> pd.DataFrame:
        """For each sample and column, whether the cell is empty or holds an unknown category."""
        return pd.DataFrame(np.zeros((len(self), 0), bool))

    def as_table(self, source: object = "The data", user: str = "this model") -> "Features":
        """These inputs, or else an error that names their `source` and who wants a table."""
        raise InputError(f"{source}: holds images, but {user} takes a table.")

    def as_images(self, source: object = "The data", user: str = "this model") -> "Images":
        """These inputs, or else an error that names their `source` and who wants images."""
        raise InputError(f"{source}: holds a table, but {user} takes images.")
