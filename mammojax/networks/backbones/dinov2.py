"""The sizes of DINOv2-small."""

PATCH, WIDTH = 14, 384
