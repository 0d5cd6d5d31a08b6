"""The public name of the `audit` command."""

from mammojax.commands.audit import audit

__all__ = ["audit"]
