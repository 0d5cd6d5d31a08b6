"""An estimator from its entry in a config, with every key checked."""

import pkgutil
import re
import warnings
from typing import Any

from mammojax.config import suggestion
from mammojax.errors import InputError, first_line, listing
from mammojax.estimators import MODULES

# Each class's module, which is imported when a config names the class.
ESTIMATORS = {
    **{name: module for name, module in MODULES.items() if not name.endswith("Regressor")},
    "AdaBoostClassifier": "mammojax.estimators.adapters",
    "DecisionTreeClassifier": "sklearn.tree",
    "GaussianNB": "sklearn.naive_bayes",
    "KNeighborsClassifier": "sklearn.neighbors",
    "LGBMClassifier": "lightgbm.sklearn",
    "LogisticRegression": "sklearn.linear_model",
    "RandomForestClassifier": "sklearn.ensemble",
    "SVC": "sklearn.svm",
    "XGBClassifier": "xgboost.sklearn",
}


def estimator_of(key: str, entry: Any, seed: int, other_keys: tuple[str, ...] = ()) -> Any:
    """The estimator that `entry` names. Entries inside it, such as members, become ones too.

    Args:
        key: where the entry stands in the config.
        other_keys: keys that may stand beside the parameters, to suggest for a misspelt one.
    """
    if not isinstance(entry, dict):
        raise InputError(f'{key} is {entry!r}; it must be an entry with the key "estimator".')
    params = {name: _value(f"{key}.{name}", value, seed) for name, value in entry.items()}
    kind = params.pop("estimator", None)
    if not isinstance(kind, str) or kind not in ESTIMATORS:
        raise InputError(f"{key}.estimator is {kind!r}; choose from {listing(ESTIMATORS, 40)}.")
    estimator = pkgutil.resolve_name(f"{ESTIMATORS[kind]}:{kind}")()
    known = estimator.get_params()
    defaults = {"random_state": seed, "progress": True}
    params = {name: value for name, value in defaults.items() if name in known} | params
    try:
        if unknown := _unknown(kind, params, known):
            hint = suggestion(str(unknown[0]), [*known, *other_keys])
            raise ValueError(f"{kind} takes no {listing(unknown)}.{hint}")
        estimator.set_params(**params)
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except (ValueError, TypeError) as error:
        raise InputError(f"{key}: {first_line(error)}") from error
    return estimator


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
