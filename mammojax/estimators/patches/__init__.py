"""Classifying an image by a vision transformer's patch tokens."""
