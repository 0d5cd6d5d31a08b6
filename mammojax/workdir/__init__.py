"""A run's folder: which run it belongs to, and the finished work in it."""

from mammojax.workdir.claiming import claim, default_workdir
from mammojax.workdir.folder import FoldResult, Workdir
from mammojax.workdir.identity import run_record

__all__ = ["FoldResult", "Workdir", "claim", "default_workdir", "run_record"]
