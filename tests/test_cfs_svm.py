import doctest
from itertools import combinations

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.base import clone
from sklearn.feature_selection import f_classif
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from lesionflow.methods import estimators
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.estimators import CfsSelector, HandcraftedFeatures, SvmClassifier
from lesionflow.methods.features.handcrafted import feature_names, handcrafted
from lesionflow.methods.selection.cfs import best_subset
from lesionflow.methods.steps import Model, Selector


def problem(seed, classes=2, columns=8):
    """Correlated columns of very different scales, some of which carry the label."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=150)
    mixing = np.eye(columns) + rng.normal(0, 0.3, (columns, columns))
    features = (
        rng.normal(size=(150, columns)) @ mixing + rng.normal(size=(classes, columns))[labels]
    )
    return features * 10.0 ** rng.integers(-3, 4, columns), labels


def brute_force(features, labels):
    rows, columns = features.shape
    classes = len(set(labels))
    explained = f_classif(features, labels)[0] * (classes - 1)
    relevance = np.sqrt(explained / (explained + rows - classes))
    overlap = np.abs(np.corrcoef(features.T))
    subsets = (list(s) for k in range(columns) for s in combinations(range(columns), k + 1))
    return max((relevance[s].sum() / np.sqrt(overlap[np.ix_(s, s)].sum()), s) for s in subsets)


@pytest.mark.parametrize("classes", [2, 3])
def test_cfs_finds_the_subset_that_brute_force_does(classes):
    found_by_default = []
    for seed in range(20):
        features, labels = problem(seed, classes)
        merit, subset = brute_force(features, labels)
        kept, found = best_subset(features, labels, patience=2**8)
        assert kept.tolist() == subset
        assert found == pytest.approx(merit)
        found_by_default.append(CfsSelector().fit(features, labels).merit_ / merit)
    assert min(found_by_default) > 0.98


def test_cfs_drops_constants_and_blocks_that_keep_nothing():
    features, labels = problem(0)
    blocks = {"b": features[:, 3:], "flat": np.full((150, 2), 0.1), "a": features[:, :3]}
    step = Selector.named("cfs")
    state = load(save(step.fit(Training(Batch(blocks, {}), labels, ("x", "y")))))
    kept = step.apply(state, blocks)
    assert "flat" not in kept
    expected = CfsSelector().fit_transform(features, labels)
    np.testing.assert_array_equal(Batch(kept, {}).joined(), expected)


def test_cfs_keeps_one_of_several_copies_and_never_nothing():
    features, labels = problem(0)
    assert best_subset(features[:, [0, 0, 0]], labels, 5)[0].tolist() == [0]
    assert best_subset(np.zeros((150, 3)), labels, 5)[0].tolist() == [0]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("params", [{}, {"C": 5, "gamma": 0.03, "balanced": True}])
def test_svm_scores_are_scikit_learns_margins(classes, params):
    features, labels = problem(1, classes)
    batch = Batch({"a": features[:, :3], "b": features[:, 3:]}, {})
    step = Model.named({"method": "svm", **params})
    state = step.fit(Training(batch.take(np.arange(100)), labels[:100], tuple("xyz"[:classes])), 0)
    scores = step.scores(load(save(state)), batch)
    machine = SVC(C=5, gamma=0.03, class_weight="balanced") if params else SVC()
    peer = make_pipeline(StandardScaler(), OneVsRestClassifier(machine))
    expected = peer.fit(features[:100], labels[:100]).decision_function(features)
    assert scores.shape == (150, classes)
    np.testing.assert_allclose(
        np.diff(scores)[:, 0] if classes == 2 else scores, expected, atol=1e-8
    )


def test_svm_keeps_a_column_for_a_class_without_rows():
    features, labels = problem(2)
    batch, step = Batch({"a": features}, {}), Model.named("svm")
    scores = step.scores(step.fit(Training(batch, 2 * labels, ("x", "y", "z")), 0), batch)
    assert set(scores.argmax(1)) == {0, 2}


@parametrize_with_checks([CfsSelector(), SvmClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_docstring_examples():
    failed, attempted = doctest.testmod(estimators)
    assert attempted and not failed


def lesions():
    """Wide lesions, and tall ones."""
    rng, (y, x) = np.random.default_rng(0), np.indices((60, 60)) - 30
    axes = rng.uniform(0, 4, (12, 2)) + np.tile([[18, 8], [8, 18]], (6, 1))
    pairs = [(rng.integers(0, 256, x.shape, np.uint8), np.hypot(x / a, y / b) < 1) for a, b in axes]
    return pairs, [0, 1] * 6


def test_the_estimators_make_a_pipeline_from_pairs():
    pipeline = make_pipeline(HandcraftedFeatures(), CfsSelector(), SvmClassifier())
    assert cross_val_score(pipeline, *lesions(), cv=3).mean() == 1


def test_the_transformer_names_its_columns():
    pairs, _ = lesions()
    table = HandcraftedFeatures().set_output(transform="pandas").fit_transform(pairs)
    assert table.columns.tolist() == feature_names()
    np.testing.assert_array_equal(table.iloc[3], handcrafted(*pairs[3]))
    subset = clone(HandcraftedFeatures(families=["orientation", "sgld"]))
    np.testing.assert_array_equal(subset.transform(pairs), table[subset.get_feature_names_out()])
    assert subset.transform([]).shape == (0, 26)


def test_the_transformer_takes_scans_grey_masks_and_no_mask():
    image, mask = lesions()[0][0]
    rows = [(image, mask), (image, mask * 255), Scan(image, mask, (0.2, 0.1)), (image, None)]
    plain, grey, tall, whole = HandcraftedFeatures(families=["depth_to_width"]).transform(rows)[
        :, 0
    ]
    assert (grey, tall, whole) == pytest.approx((plain, 2 * plain, 1), rel=0.05)


GREY = np.ones((9, 9), np.uint8)
INVALID = {
    "2-D and uint8": (GREY / 2, GREY),
    "the mask is \\(3, 9\\)": (GREY, GREY[:3]),
    "mask is empty": (GREY, 0 * GREY),
    "found 9 items": GREY,
}


@pytest.mark.parametrize("message", INVALID)
def test_the_transformer_names_the_faulty_row(message):
    with pytest.raises(ValueError, match=f"row 1: .*{message}"):
        HandcraftedFeatures().transform([(GREY, GREY), INVALID[message]])
