"""Searching for a short formula that gives the samples."""
