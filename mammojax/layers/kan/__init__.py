"""KAN layers: pure functions under a thin Linen module."""
