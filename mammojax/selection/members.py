"""The one way in which groups and lesions reach an estimator, and every part of it.

Metadata routing carries them down, and slices them with the rows. It falls short in three ways:
a part must have asked for them, most splitters ignore them, and some meta-estimators drop them.
So, while its parent is fitted, each part concerned belongs to a subclass that asks for them, and
whose `fit` starts this same procedure one level down. The fitted model has no trace of that.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from mammojax.errors import InputError
from mammojax.selection.folds import keeping_groups_whole
from mammojax.selection.sklearn_private import accepts_splits


def fit_member(
    member: Any, X: Any, y: Any, groups: Any = None, lesions: Any = None, **params: Any
) -> Any:
    """A fitted copy, in which every inner split has kept groups whole.

    `groups` and `lesions` reach each part whose `fit` takes them, at any depth, and each `cv`
    splits by group. A part that groups cannot reach raises an `InputError`.

    Args:
        member: an estimator, a `Pipeline` or a search.
        params: further arguments of its `fit`.
    """
    given = {"groups": groups, "lesions": lesions}
    metadata = {name: value for name, value in given.items() if value is not None}
    member = clone(member)
    # Clones share a frozen part, which scikit-learn 1.10 marks while it fits, on any thread.
    for name, part in member.get_params().items():
        if type(part) is FrozenEstimator:
            member.set_params(**{name: FrozenEstimator(part.estimator)})
    _fit(member, "fit", X, y, metadata, params)
    return member


def takes(estimator: Any, name: str) -> bool:
    """Whether any part of the estimator has a use for "groups" or "lesions"."""
    return any(
        _takes_itself(part, name) or (name == "groups" and _splits(part))
        for part in parts_of(estimator)
    )


def parts_of(estimator: Any) -> Iterator[Any]:
    """An estimator, and all those that are fitted inside it."""
    yield estimator
    for member in members_of(estimator):
        yield from parts_of(member)


def members_of(estimator: Any) -> list[Any]:
    """The estimators among its own parameters: steps, members and a search's candidates."""

    def within(value: Any) -> Iterator[Any]:
        if isinstance(value, BaseEstimator):
            yield value
        elif isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                yield from within(item)

    is_frozen = isinstance(estimator, FrozenEstimator)
    return [] if is_frozen else list(within(estimator.get_params(deep=False)))


def _splits(part: Any) -> bool:
    return accepts_splits(part) or hasattr(vars(part).get("cv"), "get_n_splits")


def _takes_itself(part: Any, name: str) -> bool:
    if isinstance(part, _Asking):
        return name in part.own_metadata
    routing = _routing(part)
    if isinstance(routing, MetadataRequest) and routing.consumes("fit", [name]):
        return True
    return has_fit_parameter(part, name) and not accepts_splits(part)


def _routing(part: Any) -> Any:
    """None for an estimator that refuses routing, as AdaBoost does."""
    try:
        return get_routing_for_object(part)
    except NotImplementedError:
        return None


def _fit(part: Any, method: str, X: Any, y: Any, metadata: dict, params: dict) -> Any:
    """Call `fit` or `fit_transform`, with the metadata for the part itself or for its members."""
    passed = {name: value for name, value in metadata.items() if _takes_itself(part, name)}
    members = members_of(part)
    # A part that takes something answers for passing it on.
    wanted = [n for n in metadata.keys() - passed.keys() if any(takes(m, n) for m in members)]
    offer = _Offer({name: metadata[name] for name in sorted(wanted)}, y, type(part).__name__)
    splits = "groups" in metadata and "groups" not in passed and _splits(part)
    cv = vars(part).get("cv")
    try:
        for member in members if wanted else ():
            if _must_ask(member, part, wanted):
                _release(member)
                own = [name for name in metadata if _takes_itself(member, name)]
                methods = [name for name in ("fit", "fit_transform") if hasattr(member, name)]
                member.__class__ = _asking(type(member), offer, own, methods)
        if splits:
            groups = np.asarray(metadata["groups"])
            part.cv = keeping_groups_whole(cv, X, y, groups, not is_regressor(part))
        routing = _routing(part) if wanted else None
        routed = (
            {name: metadata[name] for name in routing.consumes("fit", wanted)} if routing else {}
        )
        with sklearn.config_context(enable_metadata_routing=bool(routed)):
            return getattr(part, method)(X, y, **passed, **routed, **params)
    finally:
        if splits:
            part.cv = cv
        for member in members:
            _release(member)


def _must_ask(member: Any, parent: Any, wanted: list[str]) -> bool:
    """A stack hands its arguments to members that never asked; a Pipeline is known not to."""
    if not isinstance(parent, Pipeline):
        return not isinstance(member, FrozenEstimator)
    return _routing(member) is None or any(takes(member, name) for name in wanted)


class _Offer(NamedTuple):
    """A parent's metadata, for a member to which it routes none."""

    metadata: dict[str, Any]
    y: Any
    parent: str

    def to(self, member: Any, X: Any, y: Any) -> dict[str, Any]:
        """All of it, if the member is fitted on the parent's own rows."""
        if y is None or self.y is None:
            is_same = {len(value) for value in self.metadata.values()} == {np.shape(X)[0]}
        else:
            own, parents = (np.unique(labels, return_inverse=True)[1] for labels in (y, self.y))
            is_same = np.array_equal(own, parents)
        if is_same:
            return self.metadata
        groups = self.metadata.get("groups", ())
        if len(set(groups)) < len(groups) and takes(member, "groups"):
            raise InputError(
                f"{self.parent} fits its {type(member).__name__} on other rows than its own, and "
                f"passes on no groups. Give {self.parent}.fit a `groups` argument, and fit the "
                "member with mammojax.selection.fit_member."
            )
        return {}


class _Asking:
    """Marks the temporary subclasses."""

    original: type
    own_metadata: list[str]


def _release(member: Any) -> None:
    if isinstance(member, _Asking):
        member.__class__ = member.original


def _asking(original: type, offer: _Offer, own: list[str], methods: list[str]) -> type:
    """A subclass that asks for the offered metadata. An instance leaves it as it is fitted."""

    def get_metadata_routing(self: Any) -> MetadataRequest:
        request = MetadataRequest(owner=original.__name__)
        for name in offer.metadata:
            request.fit.add_request(param=name, alias=True)
        return request

    def fitting(method: str) -> Callable:
        @functools.wraps(getattr(original, method))
        def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
            _release(self)
            routed = {name: params.pop(name) for name in offer.metadata if name in params}
            return _fit(self, method, X, y, routed or offer.to(self, X, y), params)

        return fit

    namespace = {
        "original": original,
        "own_metadata": own,
        "get_metadata_routing": get_metadata_routing,
        # For searches that run in several processes, and Pipelines that cache their steps.
        "__reduce__": lambda self: (_blank, (original, offer, own, methods), vars(self)),
        **{method: fitting(method) for method in methods},
    }
    return type(original)(original.__name__, (original, _Asking), namespace)


def _blank(*arguments: Any) -> Any:
    return object.__new__(_asking(*arguments))
