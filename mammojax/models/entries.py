"""An estimator from its entry in a config, with every key checked."""

import functools
import inspect
import pkgutil
import re
import warnings
from types import FunctionType
from typing import Any

from sklearn.base import BaseEstimator, clone

from mammojax.config import suggestion
from mammojax.errors import InputError, first_line, listing
from mammojax.estimators import MODULES
from mammojax.models.encoding import Encoder
from mammojax.selection.members import parts_of
from mammojax.selection.sklearn_private import check_parameters

# Each class's module, which is imported when a config names the class.
ESTIMATORS = {
    **{name: module for name, module in MODULES.items() if not name.endswith("Regressor")},
    "AdaBoostClassifier": "sklearn.ensemble",
    "DecisionTreeClassifier": "sklearn.tree",
    "GaussianNB": "sklearn.naive_bayes",
    "KNeighborsClassifier": "sklearn.neighbors",
    "LGBMClassifier": "lightgbm.sklearn",
    "LogisticRegression": "sklearn.linear_model",
    "RandomForestClassifier": "sklearn.ensemble",
    "SVC": "sklearn.svm",
    "XGBClassifier": "xgboost.sklearn",
}
_STACKS_DEFAULT = {"estimator": "LogisticRegression"}


def estimator_of(key: str, entry: Any, seed: int, other_keys: tuple[str, ...] = ()) -> Any:
    """A new estimator from `entry`. Entries inside it, such as members, become ones too.

    Each `random_state` that is left at None, at any depth, becomes `seed`.

    Args:
        key: where the entry stands in the config.
        other_keys: keys that may stand beside the parameters, to suggest for a misspelt one.
    """
    if not isinstance(entry, dict):
        raise InputError(f'{key} is {entry!r}; it must be an entry with the key "estimator".')
    params = {name: _value(f"{key}.{name}", value, seed) for name, value in entry.items()}
    given = params.pop("estimator", None)
    if isinstance(given, str) and given in ESTIMATORS:
        given = pkgutil.resolve_name(f"{ESTIMATORS[given]}:{given}")
    kind = given if isinstance(given, type) else type(given)
    if not issubclass(kind, BaseEstimator):
        raise InputError(
            f"{key}.estimator is {given!r}; give a scikit-learn estimator (a subclass of "
            f'BaseEstimator) as an object, a class or "module:Class", or choose from '
            f"{listing(ESTIMATORS, 40)}."
        )
    try:
        estimator = _constructed(kind, params) if given is kind else clone(given)
        known = estimator.get_params()
        if given is kind and kind.__module__.startswith("mammojax."):
            defaults = {"random_state": seed, "progress": True}
            params = {name: value for name, value in defaults.items() if name in known} | params
        if unknown := _unknown(kind.__name__, params, known):
            hint = suggestion(str(unknown[0]), [*known, *other_keys])
            raise ValueError(f"{kind.__name__} takes no {listing(unknown)}.{hint}")
        estimator = clone(estimator.set_params(**params))
        for part in parts_of(estimator):
            unset = {name for name, own in part.get_params(deep=False).items() if own is None}
            if "random_state" in unset:
                part.set_params(random_state=seed)
            # Until its default is spelled out, an unfitted stack denies that it can predict.
            if "final_estimator" in unset and not hasattr(part, "predict"):
                part.set_params(final_estimator=estimator_of(key, _STACKS_DEFAULT, seed))
            check_parameters(part)
    except (ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{key}: {first_line(error)}") from error
    require_storable(key, _without_factories(estimator))
    return estimator


def require_storable(key: str, value: Any) -> None:
    """Refuse, before any training, what a saved model could not hold."""
    try:
        Encoder()(value)
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def _without_factories(estimator: Any) -> Any:
    """Once fitted, a `FlaxClassifier` stores the module that an unnamed factory builds."""
    copy = clone(estimator)
    for part in parts_of(copy):
        if isinstance(vars(part).get("module"), FunctionType | functools.partial):
            part.module = None
    return copy


def _constructed(kind: type, params: dict[str, Any]) -> Any:
    """An instance with only the parameters that it cannot do without."""
    declared = inspect.signature(kind).parameters.items()
    needed = [name for name, own in declared if own.default is own.empty and name in params]
    return kind(**{name: params[name] for name in needed})


def _value(key: str, value: Any, seed: int) -> Any:
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        return estimator_of(key, value, seed)
    return {name: _value(f"{key}.{name}", own, seed) for name, own in value.items()}


def _unknown(kind: str, params: dict[Any, Any], known: dict[str, Any]) -> list[Any]:
    """XGBoost and LightGBM take any keyword, so their engines are asked which they know."""
    # As in scikit-learn, `member__name` is a parameter of a member, which checks it.
    others = [name for name in params if str(name).partition("__")[0] not in known]
    if others and kind == "LGBMClassifier":
        from lightgbm.basic import _ConfigAliases

        aliases = set().union(*_ConfigAliases._get_all_param_aliases().values())
        return [name for name in others if name not in aliases]
    if others and kind == "XGBClassifier":
        import xgboost

        asked = params | {"num_feature": 1, "validate_parameters": True, "verbosity": 1}
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            xgboost.Booster(
                {name: value for name, value in asked.items() if value is not None}
            ).save_config()
        unused = re.findall(r'"(.*?)"', " ".join(str(warning.message) for warning in said))
        return [name for name in others if name in unused]
    return others
