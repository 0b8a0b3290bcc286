"""Steps as scikit-learn estimators. Each runs the same code as the step that it names."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lesionflow.arrays import Floats, Ints, Mask, Tensor
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.features.handcrafted import Handcrafted, feature_names, handcrafted
from lesionflow.methods.models.svm import Svm
from lesionflow.methods.selection.cfs import Cfs, best_subset

__all__ = ["CfsSelector", "HandcraftedFeatures", "SvmClassifier"]


def _labelled(estimator: BaseEstimator, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints, Tensor]:
    """The features, each row's index into the classes, and the classes."""
    features, targets = validate_data(estimator, X, y, dtype=np.float64)
    check_classification_targets(targets)
    classes, labels = np.unique(targets, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"expected two or more classes, but found one class: {classes[0]}")
    return features, labels, classes


def _scan(position: int, item: Scan | Sequence[ArrayLike]) -> Scan:
    if not isinstance(item, Scan):
        if len(item) != 2:
            raise ValueError(f"row {position}: expected (image, mask), but found {len(item)} items")
        item = Scan(np.asarray(item[0]), None if item[1] is None else np.asarray(item[1]))
    pixels, region = item.pixels, item.region_or_all() != 0
    if pixels.ndim != 2 or pixels.dtype != np.uint8:
        raise ValueError(
            f"row {position}: expected a grey image, 2-D and uint8, but found {pixels.dtype} "
            f"of shape {pixels.shape}"
        )
    if region.shape != pixels.shape:
        raise ValueError(f"row {position}: the mask is {region.shape}, the image {pixels.shape}")
    if not region.any():
        raise ValueError(f"row {position}: the mask is empty. Give None for the whole image.")
    return Scan(pixels, region, item.spacing)


class HandcraftedFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The `handcrafted` extractor: from (image, mask) pairs to named features.

    Give a `Scan` in place of a pair where pixels are not square. Nothing is learned.

    >>> image, mask = np.zeros((40, 40), np.uint8), np.zeros((40, 40), bool)
    >>> mask[10:20, 10:30] = True
    >>> HandcraftedFeatures(families=["depth_to_width"]).transform([(image, mask)]).tolist()
    [[0.5]]
    """

    def __init__(self, *, families: Sequence[str] | None = None) -> None:
        self.families = families

    def _families(self) -> tuple[str, ...]:
        given = {} if self.families is None else {"families": self.families}
        return Handcrafted.named({"method": "handcrafted", **given}).families

    def fit(self, X: Iterable[Scan | Sequence[ArrayLike]], y: object = None) -> Self:
        self._families()
        return self

    def transform(self, X: Iterable[Scan | Sequence[ArrayLike]]) -> Floats:
        families = self._families()
        scans = (_scan(position, item) for position, item in enumerate(X))
        rows = [handcrafted(s.pixels, s.region_or_all(), s.pixel_aspect(), families) for s in scans]
        return np.array(rows, np.float32).reshape(-1, len(feature_names(families)))

    def get_feature_names_out(self, input_features: object = None) -> Tensor:
        return np.array(feature_names(self._families()), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


class CfsSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """The `cfs` selector: correlation-based feature selection (Hall, 1999), searched best first.

    >>> X = [[0, 0, 1], [1, 1, 0], [8, 8, 1], [9, 9, 0]]
    >>> CfsSelector().fit(X, [0, 0, 1, 1]).get_support().tolist()
    [True, False, False]
    """

    def __init__(self, *, patience: int = 5) -> None:
        self.patience = patience

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        step = Cfs(method="cfs", patience=self.patience)
        features, labels, _ = _labelled(self, X, y)
        kept, self.merit_ = best_subset(features, labels, step.patience)
        self.support_ = np.isin(np.arange(features.shape[1]), kept)
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SvmClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The `svm` model: an RBF SVM that standardises its input, one class against the rest.

    >>> SvmClassifier().fit([[0], [1], [8], [9]], list("aabb")).predict([[7]]).tolist()
    ['b']
    """

    def __init__(self, *, C: float = 1.0, gamma: float | None = None, balanced: bool = False):
        self.C = C
        self.gamma = gamma
        self.balanced = balanced

    def _step(self) -> Svm:
        return Svm(method="svm", C=self.C, gamma=self.gamma, balanced=self.balanced)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels, self.classes_ = _labelled(self, X, y)
        training = Training(Batch({"X": features}, {}), labels, tuple(map(str, self.classes_)))
        self.state_ = self._step().fit(training, seed=0)
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return self._step().scores(self.state_, Batch({"X": features}, {}))

    def decision_function(self, X: ArrayLike) -> Floats:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Tensor:
        best = self._scores(X).argmax(1)
        predicted: Tensor = self.classes_[best]
        return predicted
