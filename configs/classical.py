"""Nine classical models with the settings of Kande et al. 2025 (its Table 2), and C4.5.

python main.py --config=configs/classical.py [--data=TABLE_OR_FOLDER] [--only=svm,xgboost]

On images they see 64 x 64 pixels, except AdaBoost, which sees HOG features. Standardising the
features for the three models that depend on their scale is our choice.
"""

from ml_collections import ConfigDict

from mammojax.config import base_config

MODELS = {
    "random_forest": {"estimator": "RandomForestClassifier", "n_estimators": 100, "n_jobs": -1},
    "logistic_regression": {"estimator": "LogisticRegression", "max_iter": 1000, "scale": True},
    "decision_tree": {"estimator": "DecisionTreeClassifier"},
    "xgboost": {"estimator": "XGBClassifier", "n_estimators": 100},
    "lightgbm": {"estimator": "LGBMClassifier", "n_estimators": 100, "verbose": -1},
    "svm": {"estimator": "SVC", "kernel": "rbf", "C": 1.0, "gamma": "scale", "scale": True},
    "knn": {"estimator": "KNeighborsClassifier", "n_neighbors": 5, "scale": True},
    "adaboost": {"estimator": "AdaBoostClassifier", "n_estimators": 50, "image_features": "hog"},
    "naive_bayes": {"estimator": "GaussianNB", "var_smoothing": 1e-9},
    "c45": {"estimator": "C45Classifier", "confidence": 0.25},
}


def get_config() -> ConfigDict:
    config = base_config()
    for name, entry in MODELS.items():
        config.models[name] = {"image_size": 64, "image_features": "pixels", **entry}
    return config
