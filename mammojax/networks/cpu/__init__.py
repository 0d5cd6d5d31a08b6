"""Convolutions tuned for CPUs."""
