"""Classifying an image by its candidate regions."""
