import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mammojax import estimators as ours
from mammojax.estimators.tags import SingleThreaded, TakesImages, traits_of


class Plain(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self


class Tolerant(SingleThreaded, Plain):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class OfImages(TakesImages, Plain):
    pass


@pytest.mark.parametrize(
    ("estimator", "traits"),
    [
        (ours.C45Classifier(), "takes_vectors handles_missing single_threaded"),
        (ours.KANClassifier(), "takes_vectors"),
        (ours.ScreeningClassifier(ours.C45Classifier(), SVC()), "takes_vectors"),
        (ours.RegionClassifier(SVC()), "takes_images"),
        (SVC(), "takes_vectors single_threaded"),
        (RandomForestClassifier(n_jobs=-1), "takes_vectors"),
        (Plain(), "takes_vectors"),
        (Tolerant(), "takes_vectors handles_missing single_threaded"),
        (make_pipeline(StandardScaler(), KNNImputer(), Plain()), "takes_vectors handles_missing"),
        (make_pipeline(PCA(), Tolerant()), "takes_vectors single_threaded"),
        (GridSearchCV(make_pipeline(OfImages(), SVC()), {}), "takes_images"),
        (ours.AveragingClassifier({"a": ours.PatchClassifier()}), "takes_images backbones"),
    ],
)
def test_traits(estimator, traits):
    assert [name for name, has in traits_of(estimator)._asdict().items() if has] == traits.split()


def test_backbones_are_found_at_any_depth():
    members = ours.PatchClassifier("a.safetensors"), ours.FineTunedClassifier("vgg16")
    found = traits_of(make_pipeline(ours.ScreeningClassifier(*members))).backbones
    assert sorted(found) == [("a.safetensors", None), ("vgg16", None)]
