"""C4.5 (Quinlan 1993, release 8) for numeric features, as a scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mammojax.estimators.bases.classifier import Classifier
from mammojax.estimators.c45.induction import Cases, Inducer, Node
from mammojax.estimators.tags import SingleThreaded
from mammojax.selection.sklearn_private import (
    Interval,
    check_parameters,
    checked_weights,
)


class C45Classifier(SingleThreaded, Classifier):
    """A decision tree that splits by gain ratio, prunes by error bounds, and takes NaN as missing.

    A sample with a missing value goes down both branches, with fractional weights.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> print(C45Classifier().fit(X[:100, 2:], y[:100]).export_text(["length", "width"]))
    width <= 0.6: 0 (50)
    width > 0.6: 1 (50)

    Args:
        confidence: level of the upper bound on a leaf's error; lower prunes more.
        min_samples_leaf: least weight of known samples on each side of a split.
        prune: whether to prune, which includes raising a subtree into its parent's place.

    Attributes:
        classes_: the class labels.
        feature_: the feature that each node tests, or -1 at a leaf. Node 0 is the root.
        threshold_: values up to this go left.
        children_: (nodes, 2).
        counts_: (nodes, classes) weight of the training samples.
    """

    constraints: ClassVar = {
        "confidence": [Interval(Real, 0, 0.5, closed="right")],
        "min_samples_leaf": [Interval(Real, 0, None, closed="neither")],
        "prune": ["boolean"],
    }

    def __init__(
        self, confidence: float = 0.25, min_samples_leaf: float = 2, prune: bool = True
    ) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf
        self.prune = prune

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow and prune the tree. A weight counts as that many samples."""
        check_parameters(self)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        weights = checked_weights(sample_weight, X)
        self.classes_, targets = np.unique(y, return_inverse=True)

        used = weights > 0
        truth = np.eye(len(self.classes_))[targets[used]]
        inducer = Inducer(X[used], truth, self.min_samples_leaf, self.confidence)
        cases = Cases(np.arange(len(truth)), weights[used])
        root = inducer.grow(cases)
        if self.prune:
            inducer.prune(root, cases)

        nodes: list[Node] = [root]
        children = []
        for node in nodes:  # Grows as it goes.
            children.append((len(nodes), len(nodes) + 1) if node.children else (-1, -1))
            nodes.extend(node.children)
        self.children_ = np.array(children)
        self.feature_ = np.array([node.feature if node.children else -1 for node in nodes])
        self.threshold_ = np.array([node.threshold for node in nodes])
        self.counts_ = np.array([node.counts for node in nodes])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The class shares of the leaves that each sample reaches."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        totals = self.counts_.sum(axis=1)
        probabilities = np.zeros((len(X), len(self.classes_)))
        waiting = [(0, Cases(np.arange(len(X)), np.ones(len(X))))]
        while waiting:
            node, cases = waiting.pop()
            if self.feature_[node] < 0:
                probabilities[cases.rows] += np.outer(
                    cases.weights, self.counts_[node] / totals[node]
                )
            elif len(cases.rows):
                children = self.children_[node]
                values = X[cases.rows, self.feature_[node]]
                sides = cases.divide(values, self.threshold_[node], totals[children] / totals[node])
                waiting.extend(zip(children, sides, strict=True))
        return probabilities

    def export_text(
        self, feature_names: Sequence[str] | None = None, class_names: Sequence[str] | None = None
    ) -> str:
        """The tree, a branch to a line. A leaf shows its class, its weight and any errors."""
        check_is_fitted(self)
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        names = (
            getattr(self, "feature_names_in_", numbered) if feature_names is None else feature_names
        )
        classes = self.classes_ if class_names is None else class_names

        def leaf(node: int) -> str:
            counts = self.counts_[node]
            total, errors = round(counts.sum(), 2), round(counts.sum() - counts.max(), 2)
            return f"{classes[counts.argmax()]} ({total:g}{f'/{errors:g}' if errors else ''})"

        def lines(node: int, depth: int) -> Iterator[str]:
            for sign, child in zip(("<=", ">"), self.children_[node], strict=True):
                name, threshold = names[int(self.feature_[node])], self.threshold_[node]
                test = f"{'|   ' * depth}{name} {sign} {threshold:.10g}"
                if self.feature_[child] < 0:
                    yield f"{test}: {leaf(child)}"
                else:
                    yield test
                    yield from lines(child, depth + 1)

        return leaf(0) if self.feature_[0] < 0 else "\n".join(lines(0, 0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
