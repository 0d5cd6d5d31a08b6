"""Fitting an estimator inside another, so that its own inner splits keep groups whole."""

from typing import Any

import sklearn
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter


def fit_member(
    member: Any, X: Any, y: Any, groups: Any = None, lesions: Any = None, **params: Any
) -> Any:
    """A fitted copy. `groups` and `lesions` reach each part that takes them, at any depth.

    Args:
        member: an estimator, a `Pipeline` or a search.
        params: further arguments of its `fit`.
    """
    member, given = clone(member), {"groups": groups, "lesions": lesions}
    offered = {name: value for name, value in given.items() if value is not None}
    direct = {name: offered[name] for name in offered if has_fit_parameter(member, name)}
    parts = [part for part in member.get_params().values() if not isinstance(part, type)]
    # Some of scikit-learn's estimators refuse routing, so it is used only where it is needed.
    if direct or not any(_takes(part, name) for part in parts for name in offered):
        return member.fit(X, y, **direct, **params)
    with sklearn.config_context(enable_metadata_routing=True):
        for part in parts:
            for name in offered:
                if has_fit_parameter(part, name) and not _asks(part, "fit", name):
                    part.set_fit_request(**{name: True})
        routed = {name: offered[name] for name in offered if _asks(member, "fit", name)}
        return member.fit(X, y, **routed, **params)


def _takes(part: Any, name: str) -> bool:
    is_splitter = hasattr(part, "get_n_splits")
    return _asks(part, "split", name) if is_splitter else has_fit_parameter(part, name)


def _asks(part: Any, method: str, name: str) -> bool:
    return bool(get_routing_for_object(part).consumes(method, [name]))
