"""Every method as a scikit-learn estimator. Each is imported when it is first named."""

import pkgutil
from typing import Any

MODULES = {
    "AveragingClassifier": "mammojax.estimators.ensembles.averaging",
    "C45Classifier": "mammojax.estimators.c45.classifier",
    "CNNClassifier": "mammojax.estimators.cnn",
    "EnhancedClassifier": "mammojax.estimators.ensembles.enhanced",
    "FineTunedClassifier": "mammojax.estimators.transfer",
    "FlaxClassifier": "mammojax.estimators.flax_classifier",
    "HybridClassifier": "mammojax.estimators.ensembles.hybrid",
    "KANClassifier": "mammojax.estimators.kan.classifier",
    "KANRegressor": "mammojax.estimators.kan.regressor",
    "LesionClassifier": "mammojax.estimators.lesions.classifier",
    "PatchClassifier": "mammojax.estimators.patches.classifier",
    "RBFNNClassifier": "mammojax.estimators.rbfnn",
    "RegionClassifier": "mammojax.estimators.regions.classifier",
    "ScreeningClassifier": "mammojax.estimators.ensembles.screening",
    "StackedAutoencoder": "mammojax.estimators.autoencoder",
}
__all__ = list(MODULES)


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
