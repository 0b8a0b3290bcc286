"""Steps as scikit-learn estimators. Each runs the same code as the step that it names."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from lesionflow.arrays import Floats, Ints, Mask, Tensor
from lesionflow.errors import UserError
from lesionflow.hardware import device
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.features.backbone import Backbone
from lesionflow.methods.features.handcrafted import Handcrafted, feature_names, handcrafted
from lesionflow.methods.selection.cfs import Cfs, best_subset
from lesionflow.methods.steps import Model, Resampler, Selector, rebalancer
from lesionflow.methods.transforms.whole import Whole

__all__ = [
    "CfsSelector",
    "DeepFeatures",
    "GramPca",
    "HandcraftedFeatures",
    "LightGbmRfe",
    "PlsDa",
    "StackClassifier",
    "SvmClassifier",
]


def _labelled(estimator: BaseEstimator, X: ArrayLike, y: object) -> tuple[Floats, Ints, Tensor]:
    """The features, each row's index into the classes, and the classes."""
    features, targets = validate_data(estimator, X, y, dtype=np.float64)
    check_classification_targets(targets)
    classes, labels = np.unique(targets, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"expected two or more classes, but found one class: {classes[0]}")
    return features, labels, classes


def _training(features: Floats, labels: Ints, classes: Tensor) -> Training:
    return Training(Batch({"X": features}, {}), labels, tuple(map(str, classes)))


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


class _Extracting(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: Iterable[Scan | Sequence[ArrayLike]], y: object = None) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


class HandcraftedFeatures(_Extracting):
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


class DeepFeatures(_Extracting):
    """`deep-stack`'s extractors: from (image, mask) pairs to the networks' flattened final maps.

    Nothing is learned. The weights are downloaded on first use.
    """

    def __init__(
        self,
        *,
        names: Sequence[str] = ("vgg16.tv_in1k", "resnet50.a1_in1k", "efficientnet_b3.ra2_in1k"),
        size: int = 224,
    ) -> None:
        self.names = names
        self.size = size

    def transform(self, X: Iterable[Scan | Sequence[ArrayLike]]) -> Floats:
        masked = Whole(method="whole", size=self.size, masked=True)
        inputs = [(masked.view(_scan(position, item)),) for position, item in enumerate(X)]
        if not inputs:
            raise ValueError("expected one or more (image, mask) pairs, but found none")
        steps = (
            Backbone(method="backbone", name=n, views=("view",), flatten=True) for n in self.names
        )
        return np.hstack([own.load(own.asset(inputs[0]), device())(inputs) for own in steps])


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


class _Selecting(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A selector on one block. Its constructor's params are the step's."""

    _method: ClassVar[str]
    _supervised: ClassVar[bool] = True

    def _step(self) -> Selector:
        return Selector.named({"method": self._method, **self.get_params()})

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        if self._supervised:
            features, labels, classes = _labelled(self, X, y)
        else:
            features = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
            labels, classes = np.zeros(len(features), int), np.zeros(1)
        self.state_ = self._step().fit(_training(features, labels, classes))
        self._n_features_out = self._applied(features[:1]).shape[1]
        return self

    def _applied(self, features: Floats) -> Floats:
        return Batch(self._step().apply(self.state_, {"X": features}), {}).joined()

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._applied(validate_data(self, X, dtype=[np.float64, np.float32], reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._supervised
        return tags


class _Subset(SelectorMixin, _Selecting):  # type: ignore[misc]
    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.state_["X"])


class GramPca(ClassNamePrefixFeaturesOutMixin, _Selecting):  # type: ignore[misc]
    """The `joint-pca` selector: standardisation and PCA, for far more columns than rows.

    >>> GramPca().fit_transform([[0, 0, 0], [1, 2, 3], [2, 4, 6]]).shape
    (3, 1)
    """

    _method, _supervised = "joint-pca", False

    def __init__(self, *, variance: float = 0.95) -> None:
        self.variance = variance


class LightGbmRfe(_Subset):
    """The `rfe` selector: recursive feature elimination by LightGBM's split counts."""

    _method = "rfe"

    def __init__(self, *, keep: int = 50, drop: float = 0.3) -> None:
        self.keep = keep
        self.drop = drop


class PlsDa(ClassNamePrefixFeaturesOutMixin, _Selecting):  # type: ignore[misc]
    """The `pls-da` selector: partial least squares against the class indicators."""

    _method = "pls-da"

    def __init__(self, *, components: int = 2) -> None:
        self.components = components


class _Classifying(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    @abstractmethod
    def _step(self) -> Model: ...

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


class SvmClassifier(_Classifying):
    """The `svm` model: an RBF SVM that standardises its input, one class against the rest.

    >>> SvmClassifier().fit([[0], [1], [8], [9]], list("aabb")).predict([[7]]).tolist()
    ['b']
    """

    def __init__(self, *, C: float = 1.0, gamma: float | None = None, balanced: bool = False):
        self.C = C
        self.gamma = gamma
        self.balanced = balanced

    def _step(self) -> Model:
        return Model.named({"method": "svm", **self.get_params()})

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels, self.classes_ = _labelled(self, X, y)
        self.state_ = self._step().fit(_training(features, labels, self.classes_), seed=0)
        return self


class StackClassifier(_Classifying):
    """The `stack` model. `resample` is "smote", "adasyn", "class-weights" or None.

    It is applied inside every inner fold, and those keep together the `groups` given to `fit`.
    """

    def __init__(
        self,
        *,
        resample: str | None = None,
        learners: Sequence[str] = ("lightgbm", "xgboost", "catboost", "forest"),
        folds: int = 5,
        trees: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.resample = resample
        self.learners = learners
        self.folds = folds
        self.trees = trees
        self.random_state = random_state

    def _step(self) -> Model:
        params = {"learners": self.learners, "folds": self.folds, "trees": self.trees}
        return Model.named({"method": "stack", **params})

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        features, labels, self.classes_ = _labelled(self, X, y)
        training, seed = _training(features, labels, self.classes_), self.random_state
        if groups is not None:
            check_consistent_length(labels, groups)
            codes = np.unique(groups, return_inverse=True)[1]
            training = replace(training, groups=codes.reshape(-1, 1))
        resampler = Resampler.named(self.resample) if self.resample else None
        try:
            self.state_ = self._step().fit_rebalanced(training, rebalancer(resampler, seed), seed)
        except UserError as error:
            raise ValueError(str(error)) from None
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        return np.asarray(softmax(self._scores(X), axis=1))
