"""Every split: the protocols, grouped inner folds, and the thresholds set on them."""

from typing import Any

__all__ = ["GroupedFolds", "fit_member"]


def __getattr__(name: str) -> Any:
    # On demand, since the protocols' splits do without scikit-learn, which is slow to import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mammojax.selection import folds, members

    return {"GroupedFolds": folds.GroupedFolds, "fit_member": members.fit_member}[name]
