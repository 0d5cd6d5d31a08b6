"""Kolmogorov-Arnold networks as a classifier and a regressor."""
