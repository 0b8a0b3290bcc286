"""Each paired test, against its paper's sums, SciPy or simulation."""

import gc
import itertools

import numpy as np
import pytest
from scipy import special, stats

from lesionflow.evaluation.comparison.bootstrap import PairedBootstrap
from lesionflow.evaluation.comparison.delong import delong
from lesionflow.evaluation.comparison.folds import corrected_t, wilcoxon
from lesionflow.evaluation.comparison.friedman import friedman
from lesionflow.evaluation.comparison.holm import holm
from lesionflow.evaluation.comparison.result import Difference
from lesionflow.evaluation.metrics import Outcomes

CLASSES = ("benign", "malignant")


@pytest.fixture(autouse=True)
def _quick_collections():
    """statsmodels collects garbage on every call, which is slow beside other tests' imports."""
    gc.freeze()
    yield
    gc.unfreeze()


def outcomes(labels, scores, groups):
    shares = np.c_[1 - scores, scores] if scores.ndim == 1 else scores
    return Outcomes(labels, shares.argmax(1), shares, groups)


def two_readers(rng, groups, images, shifts):
    """Binormal scores of unit variance, correlated within groups and between the readers."""
    member = np.repeat(np.arange(groups), images)
    labels, common = member % 2, rng.normal(size=groups)[member]
    noises = (
        0.6 * common
        + 0.7 * rng.normal(size=groups)[member]
        + 0.15**0.5 * rng.normal(size=len(member))
        for _ in shifts
    )
    return [
        outcomes(labels, special.expit(shift * labels + noise), member)
        for shift, noise in zip(shifts, noises, strict=True)
    ]


def wins(own, which=1):
    """Every positive against every negative."""
    scores, positive = own.probabilities[:, which], own.labels == which
    return (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2


def tied_and_mixed(groups):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, len(groups))
    draws = (special.expit(shift * labels + rng.normal(size=len(groups))) for shift in (1.5, 0.5))
    return [outcomes(labels, own.round(1), groups) for own in draws]


def test_delong_is_the_papers_covariance_matrix():
    pair = tied_and_mixed(np.arange(70))
    tables = [wins(own) for own in pair]
    positives, negatives = tables[0].shape
    covariance = np.cov([own.mean(1) for own in tables]) / positives
    covariance += np.cov([own.mean(0) for own in tables]) / negatives
    gap, error = tables[0].mean() - tables[1].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])
    found = delong(*pair)
    assert found.method == "DeLong"
    assert found.p == pytest.approx(special.erfc(abs(gap) / error / 2**0.5))
    assert found.estimate.high == pytest.approx(gap + 1.959964 * error)


def test_clustered_delong_is_obuchowskis_sums():
    groups = np.random.default_rng(1).integers(0, 25, 70)
    pair = tied_and_mixed(groups)
    ids, positive = np.unique(groups), pair[0].labels == 1
    in_m, in_n = (ids[:, None] == groups[side] for side in (positive, ~positive))
    m, n, all_groups = in_m.sum(1), in_n.sum(1), len(ids)
    assert ((m > 0) & (n > 0)).any()

    def covariance(a, b):
        x, y = (
            [in_m @ own.mean(1) - m * own.mean(), in_n @ own.mean(0) - n * own.mean()]
            for own in (a, b)
        )
        s10 = (m > 0).sum() / ((m > 0).sum() - 1) / m.sum() * (x[0] @ y[0])
        s01 = (n > 0).sum() / ((n > 0).sum() - 1) / n.sum() * (x[1] @ y[1])
        s11 = all_groups / (all_groups - 1) * (x[0] @ y[1] + x[1] @ y[0])
        return s10 / m.sum() + s01 / n.sum() + s11 / (m.sum() * n.sum())

    a, b = map(wins, pair)
    error = np.sqrt(covariance(a, a) + covariance(b, b) - 2 * covariance(a, b))
    found = delong(*pair)
    assert found.method == "clustered DeLong"
    assert found.statistic == pytest.approx((a.mean() - b.mean()) / error)


def test_macro_delong_agrees_with_a_jackknife_of_groups():
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(90), 2)
    labels = rng.choice(3, 90, p=[0.5, 0.3, 0.2])[groups]
    logits = (s * np.eye(3)[labels] + rng.normal(size=(90, 3))[groups] for s in (1.5, 0.7))
    pair = [outcomes(labels, special.softmax(own, 1), groups) for own in logits]

    def gap(rows):
        a, b = (np.mean([wins(own.take(rows), c).mean() for c in range(3)]) for own in pair)
        return a - b

    found = delong(*pair)
    error = np.std([gap(groups != left) for left in range(90)]) * 89**0.5
    assert found.estimate.value == pytest.approx(gap(groups >= 0))
    assert found.estimate.value / found.statistic == pytest.approx(error, rel=0.03)


@pytest.mark.parametrize("shifts", [(1, 1), (1.5, 0.8)], ids=["type I error", "coverage"])
def test_intervals_hold_the_truth_95_times_in_100(shifts):
    rng, truth = np.random.default_rng(3), -np.diff(stats.norm.cdf(np.divide(shifts, 2**0.5)))[0]
    missed = []
    for seed in range(150):
        pair = two_readers(rng, 60, 3, shifts)
        ungrouped = [outcomes(own.labels, own.probabilities, np.arange(180)) for own in pair]
        drawn = PairedBootstrap(pair, 100, seed).difference(0, 1, "auc")
        found = (delong(*pair), drawn, delong(*ungrouped))
        missed.append([not own.estimate.low < truth < own.estimate.high for own in found])
    clustered, bootstrap, naive = np.mean(missed, 0)
    assert 0.015 < clustered < 0.1 and 0.015 < bootstrap < 0.12 and naive > 0.13


def test_the_bootstrap_agrees_with_scipys_over_groups():
    pair = two_readers(np.random.default_rng(4), 40, 2, (1.5, 0.8))

    def gaps(chosen):
        rows = np.r_[2 * chosen, 2 * chosen + 1]
        a, b = (own.take(rows) for own in pair)
        brier = [np.mean((own.probabilities[:, 1] - own.labels) ** 2) for own in (a, b)]
        return np.array([wins(a).mean() - wins(b).mean(), brier[0] - brier[1]])

    theirs = stats.bootstrap([np.arange(40)], gaps, n_resamples=2000, method="percentile", rng=0)
    ours = PairedBootstrap(pair, 4000, 0)
    for i, metric in enumerate(("auc", "brier")):
        found, drawn = ours.difference(0, 1, metric), theirs.bootstrap_distribution[i]
        assert found.estimate.value == pytest.approx(gaps(np.arange(40))[i])
        ends = [end[i] for end in theirs.confidence_interval]
        assert [found.estimate.low, found.estimate.high] == pytest.approx(ends, abs=drawn.std() / 4)
        assert found.p == pytest.approx(2 * min((drawn < 0).mean(), (drawn > 0).mean()), abs=0.04)


def test_the_corrected_t_is_scipys_shrunk_by_the_overlap():
    gaps = np.array([0.02, 0.05, -0.01, 0.04, 0.03])
    plain, found = stats.ttest_1samp(gaps, 0), corrected_t(gaps, 5)
    assert found.statistic == pytest.approx(plain.statistic / 1.5)  # (1/5 + 1/4) / (1/5) is 1.5²
    assert found.p == pytest.approx(stats.f.sf(found.statistic**2, 1, 4))
    assert found.estimate.high - 0.026 == pytest.approx(
        1.5 * (plain.confidence_interval().high - 0.026)
    )


def test_the_corrected_t_keeps_its_level_when_folds_are_correlated():
    rng = np.random.default_rng(5)
    draws = 0.01 * (0.2**0.5 * rng.normal(size=(600, 1)) + 0.8**0.5 * rng.normal(size=(600, 5)))
    assert 0.03 < np.mean([corrected_t(own, 5).p < 0.05 for own in draws]) < 0.07
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05).mean() > 0.1


def test_wilcoxon_counts_every_assignment_of_signs():
    gaps = np.array([0.3 - 0.2, -0.1, 0.25, 0, 0.4, 0.5, -0.05, 0.6])
    ranks = np.array([2.5, 2.5, 4, 5, 6, 1, 7])
    sums = np.array(list(itertools.product((-1, 1), repeat=7))) @ ranks
    found = wilcoxon(gaps)
    assert found.p == pytest.approx((abs(sums) >= 24.5 - 3.5).mean())
    assert found.rank_biserial == pytest.approx((24.5 - 3.5) / 28)


def test_wilcoxon_says_when_it_can_never_be_significant():
    few = wilcoxon(np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0]))
    assert few.p is None and "5 untied folds" in few.note and few.rank_biserial == 1
    assert wilcoxon(np.arange(1, 7) / 10).p == 2 / 64


def test_holm_steps_down_and_passes_over_undefined_tests():
    family = [Difference(method="any", p=p) for p in (0.04, None, 0.01, 0.03)]
    assert [own.p_holm for own in holm(family)] == pytest.approx([0.06, None, 0.03, 0.06])


def test_friedman_kendall_and_the_critical_difference():
    areas = np.random.default_rng(6).random((4, 14)) + np.arange(4)[:, None] / 5
    totals = ((-areas).argsort(0).argsort(0) + 1).sum(1)
    found = friedman("abcd", areas)
    concordance = 12 * ((totals - totals.mean()) ** 2).sum() / (14**2 * (4**3 - 4))
    assert list(found.mean_ranks.values()) == pytest.approx(totals / 14)
    assert found.kendall_w == pytest.approx(concordance)
    assert found.p == pytest.approx(stats.chi2.sf(14 * 3 * concordance, 3))
    # Demšar's example has four classifiers on fourteen datasets.
    assert found.critical_difference == pytest.approx(1.25, abs=0.005)
    assert "never reach significance" in str(friedman("abc", areas[:3, :2]))
