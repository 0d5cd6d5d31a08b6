"""Estimators that combine others."""
