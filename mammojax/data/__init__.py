"""Reading data sets, grouping their samples, and splitting them."""

from mammojax.data.dataset import DataOptions, Dataset
from mammojax.data.images.decoding import read_image
from mammojax.data.loading import load_dataset

__all__ = ["DataOptions", "Dataset", "load_dataset", "read_image"]
