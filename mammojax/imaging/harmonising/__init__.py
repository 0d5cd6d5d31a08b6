"""Each image by itself, made to look like those of any other scanner."""

from mammojax.imaging.harmonising.frame import MODALITIES, Frame, Harmonised
from mammojax.imaging.harmonising.image import SHAPES, harmonise, modality_of

__all__ = ["MODALITIES", "SHAPES", "Frame", "Harmonised", "harmonise", "modality_of"]
