import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from lesionflow.evaluation.calibration import cross_fit, fit_platt, threshold_for
from lesionflow.evaluation.intervals import estimate
from lesionflow.evaluation.metrics import Outcomes, confusion, ece, metrics, roc_curve


def outcomes(rng, size, classes=2):
    labels = rng.integers(classes, size=size)
    votes = np.exp(rng.integers(3, size=(size, classes)) + np.eye(classes)[labels])  # many ties
    shares = votes / votes.sum(1, keepdims=True)
    return Outcomes(labels, shares.argmax(1), shares, np.arange(size))


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_metrics_equal_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    own, weights = outcomes(rng, 200, classes), rng.integers(4, size=200).astype(float)
    scored = range(3) if classes == 3 else [1]

    def macro(metric, column, flip=False):
        pairs = (
            ((own.labels == c) ^ flip, column(c) ^ flip if flip else column(c)) for c in scored
        )
        return np.mean([metric(*pair, sample_weight=weights) for pair in pairs])

    called, share = (lambda c: own.predicted == c), (lambda c: own.probabilities[:, c])
    expected = {
        "auc": macro(oracle.roc_auc_score, share),
        "brier": macro(oracle.brier_score_loss, share),
        "sensitivity": macro(oracle.recall_score, called),
        "specificity": macro(oracle.recall_score, called, flip=True),
        "ppv": macro(oracle.precision_score, called),
        "npv": macro(oracle.precision_score, called, flip=True),
        "f1": macro(oracle.f1_score, called),
        "accuracy": oracle.accuracy_score(own.labels, own.predicted, sample_weight=weights),
    }
    assert {k: v[0] for k, v in metrics(own, weights[None]).items()} == pytest.approx(expected)
    assert (confusion(own) == oracle.confusion_matrix(own.labels, own.predicted)).all()


def test_the_roc_curve_equals_scikit_learns():
    own = outcomes(np.random.default_rng(0), 100)
    expected = oracle.roc_curve(own.labels, own.probabilities[:, 1], drop_intermediate=False)
    assert np.allclose(roc_curve(own.labels == 1, own.probabilities[:, 1]), expected[:2])


def test_ece_is_the_mean_gap_in_scikit_learns_calibration_curve():
    rng = np.random.default_rng(0)
    scores, counts = np.append(rng.random(298), [0, 1]), rng.integers(1, 4, size=300)
    positive = rng.random(300) < scores**2
    seen, said = calibration_curve(positive.repeat(counts), scores.repeat(counts), n_bins=10)
    expected = np.average(abs(seen - said), weights=np.histogram(scores.repeat(counts))[0])
    assert ece(positive, scores, counts[None].astype(float)) == pytest.approx([expected])


def test_one_class_gives_an_undefined_auc():
    own = outcomes(np.random.default_rng(0), 50)
    found = estimate(own.take(own.labels == 0), 100, 0)
    assert str(found["auc"]) == str(found["sensitivity"]) == "undefined"
    assert found["specificity"].value > 0.5


def test_intervals_cover_the_truth_only_if_copies_are_resampled_together():
    rng, covered = np.random.default_rng(0), {"grouped": 0, "ungrouped": 0}
    for _ in range(200):
        labels = np.arange(80) % 2
        share = expit(labels + rng.normal(size=80)).repeat(4)  # the true AUC is Phi(1 / sqrt 2)
        for way, groups in (("grouped", np.arange(320) // 4), ("ungrouped", np.arange(320))):
            own = Outcomes(labels.repeat(4), share > 0.5, np.c_[1 - share, share], groups)
            found = estimate(own, 200, 0)["auc"]
            covered[way] += found.low < 0.7602 < found.high
    assert covered["grouped"] >= 180
    assert covered["ungrouped"] < 160


def test_platt_scaling_approaches_logistic_regression():
    rng = np.random.default_rng(0)
    score = rng.normal(size=5000)
    labels = (rng.random(5000) < expit(2 * score - 1)).astype(int)
    expected = LogisticRegression(C=1e6).fit(score[:, None], labels).predict_proba(score[:, None])
    logits = np.c_[-score, score] / 2
    assert np.allclose(fit_platt(logits, labels).probabilities(logits), expected, atol=0.002)
    assert fit_platt(-logits, labels).slope > 0


@pytest.mark.parametrize("sensitivity", [0.1, 0.7, 0.9, 1])
def test_the_threshold_is_the_strictest_that_reaches_the_sensitivity(sensitivity):
    rng = np.random.default_rng(0)
    labels, share = np.arange(60) % 2, rng.random(60).round(1) * 0.9 + 0.05
    best = max(cut for cut in share if (share[labels == 1] >= cut).mean() >= sensitivity)
    assert ((share >= threshold_for(share, labels, sensitivity)) == (share >= best)).all()


def test_a_folds_labels_have_no_say_in_its_probabilities_or_decisions():
    rng = np.random.default_rng(0)
    labels, folds = np.arange(100) % 2, np.arange(100) // 20
    logits = rng.normal(size=(100, 2)) + np.eye(2)[labels]
    first = cross_fit(logits, labels, folds, 0.9)
    second = cross_fit(logits, labels ^ (folds == 0), folds, 0.9)
    for before, after in zip(first, second, strict=True):
        assert (before[:20] == after[:20]).all()
        assert (before[20:] != after[20:]).any()
