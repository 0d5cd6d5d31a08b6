"""Layers for any Flax model. Importing them loads nothing heavier than JAX and Flax."""

from mammojax.layers.kan import KANLayer, kan_forward

__all__ = ["KANLayer", "kan_forward"]
