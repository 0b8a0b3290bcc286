import tracemalloc

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import bootstrap, mannwhitneyu
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from lesionflow.evaluation.calibration import cross_fit, fit_platt, threshold_for
from lesionflow.evaluation.curves import THRESHOLDS, precision_recall, probability_curve
from lesionflow.evaluation.intervals import estimate, intervals
from lesionflow.evaluation.isotonic import isotonic
from lesionflow.evaluation.metrics import Outcomes, auc, confusion, ece, metrics, roc_curve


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
        "average_precision": macro(oracle.average_precision_score, share),
        "ece": np.mean([ece(own.labels == c, share(c), weights[None]) for c in scored]),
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


@pytest.mark.parametrize("size", [1, 3])
def test_intervals_equal_scipys_bca_over_groups(size):
    own = outcomes(np.random.default_rng(0), 60 * size)
    labels, shares = own.labels.reshape(60, size), own.probabilities[:, 1].reshape(60, size)

    def statistic(groups):
        truth, share = labels[groups].ravel() == 1, shares[groups].ravel()
        wins = np.sign(share[truth][:, None] - share[~truth]).mean()
        return (wins + 1) / 2, np.mean((share - truth) ** 2), np.mean(share[truth] > 0.5)

    grouped = Outcomes(own.labels, own.predicted, own.probabilities, own.groups // size)
    found = estimate(grouped, 999, 7)
    for position, name in enumerate(["auc", "brier", "sensitivity"]):
        expected = bootstrap(
            [np.arange(60)],
            lambda groups, position=position: round(statistic(groups)[position], 12),
            n_resamples=999,
            rng=np.random.default_rng(7),
        ).confidence_interval
        assert (found[name].low, found[name].high) == pytest.approx(tuple(expected), abs=1e-5)
    assert found["ece"].value > 0 and found["ece"].low is None


def test_a_jackknife_of_blocks_finds_the_skew_that_scipys_full_one_does():
    values = np.random.default_rng(0).lognormal(sigma=2.5, size=1500)
    found = intervals(lambda w: {"mean": w @ values / w.sum(1)}, np.arange(1500), 999, 0)["mean"]
    exact, plain = (
        bootstrap([values], np.mean, n_resamples=999, method=method, rng=0).confidence_interval
        for method in ("BCa", "percentile")
    )
    assert abs(found.high - exact.high) < abs(plain.high - exact.high) / 10


def test_ten_thousand_groups_take_little_memory_and_a_bounded_jackknife():
    rng, rows = np.random.default_rng(0), []
    positive = rng.random(10_000) < 0.3
    scores = positive + rng.normal(size=10_000)

    def statistic(weights):
        rows.append(len(weights))
        return {"auc": auc(positive, scores, weights)}

    tracemalloc.start()
    found = intervals(statistic, np.arange(10_000), 200, 0)["auc"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    wins = mannwhitneyu(scores[positive], scores[~positive]).statistic
    assert found.low < wins / positive.sum() / (~positive).sum() < found.high < found.low + 0.03
    assert peak < 30e6 and sum(rows) < 1300


def test_curves_equal_scikit_learns_and_a_count_of_net_benefit():
    rng = np.random.default_rng(0)
    scores = rng.random(300).round(2)  # on the thresholds and on the bins' edges
    positive = rng.random(300) < scores
    curve = probability_curve("sick", positive, {"Platt": scores})
    precision, recall, _ = oracle.precision_recall_curve(positive, scores)
    ours = precision_recall(curve, positive.mean())
    assert np.allclose(ours, (recall[::-1], precision[::-1]), atol=1e-4)
    bins = curve.reliability["Platt"]
    expected = calibration_curve(positive, scores, n_bins=10)
    assert np.allclose((bins.observed, bins.stated), expected, atol=1e-6)
    gains = [np.where(positive, 1, -t / (1 - t))[scores >= t].sum() / 300 for t in THRESHOLDS]
    assert curve.net_benefit == pytest.approx(gains, abs=1e-6)
    assert probability_curve("sick", np.ones(300, bool), {"Platt": scores}) is None


@pytest.mark.parametrize("classes", [2, 3])
def test_isotonic_calibration_is_scikit_learns_fitted_on_the_other_dev_folds(classes):
    rng = np.random.default_rng(0)
    shares, folds = rng.dirichlet([1] * classes, 200), np.arange(200) % 4 - 1
    labels = rng.multinomial(1, shares).argmax(1)
    found = isotonic(shares, labels, folds)
    for fold, seen in ((-1, folds >= 0), (0, folds > 0)):
        each = [
            IsotonicRegression(out_of_bounds="clip")
            .fit(shares[seen, c], labels[seen] == c)
            .predict(shares[folds == fold, c])
            for c in range(classes)
        ]
        assert np.allclose(found[folds == fold], np.transpose(each / np.sum(each, axis=0)))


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
