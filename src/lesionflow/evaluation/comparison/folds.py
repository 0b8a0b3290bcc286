"""Tests of two entries' differences in AUC, one for each fold."""

import numpy as np
from scipy import stats

from lesionflow.arrays import Floats
from lesionflow.errors import counted
from lesionflow.evaluation.comparison.delong import ROUNDING
from lesionflow.evaluation.comparison.result import ALPHA, Difference
from lesionflow.evaluation.intervals import Estimate

T_TEST, WILCOXON = "corrected t-test", "Wilcoxon"
TOO_FEW = "fewer than two folds have every class"


def corrected_t(gaps: Floats, folds: int) -> Difference:
    """Nadeau and Bengio (2003), Machine Learning 52, 239.

    Training sets overlap, so the variance grows by the ratio of held-out to training rows.
    That follows from the study's `folds`, even if some of them give no gap.
    """
    if len(gaps) < 2:
        return Difference(method=T_TEST, note=TOO_FEW)
    value, freedom = float(gaps.mean()), len(gaps) - 1
    error = float(gaps.std(ddof=1) * np.sqrt(1 / len(gaps) + 1 / (folds - 1)))
    if error < ROUNDING:
        note = "every fold gives the same difference"
        return Difference(method=T_TEST, estimate=Estimate(value=value), note=note)
    low, high = np.clip(stats.t.interval(1 - ALPHA, freedom, value, error), -1, 1)
    return Difference(
        method=T_TEST,
        estimate=Estimate(value=value, low=low, high=high),
        statistic=value / error,
        p=2 * stats.t.sf(abs(value) / error, freedom),
    )


def wilcoxon(gaps: Floats, unit: str = "fold") -> Difference:
    """The signed-rank test, without tied folds. The estimate is the median gap."""
    if len(gaps) < 2:
        return Difference(method=WILCOXON, note=TOO_FEW)
    gaps = gaps.round(12) + 0.0  # or rounding errors would break ties
    median, untied = Estimate(value=np.median(gaps)), gaps[gaps != 0]
    if not len(untied):
        return Difference(method=WILCOXON, estimate=median, note=f"every {unit} is a tie")
    ranks = stats.rankdata(abs(untied))
    effect = ranks @ np.sign(untied) / ranks.sum()
    if 2.0 ** (1 - len(untied)) >= ALPHA:  # the p-value when every fold agrees
        note = f"with {counted(len(untied), f'untied {unit}')} it can never reach significance"
        return Difference(method=WILCOXON, estimate=median, rank_biserial=effect, note=note)
    found = stats.wilcoxon(untied)
    return Difference(
        method=WILCOXON,
        estimate=median,
        statistic=found.statistic,
        rank_biserial=effect,
        p=found.pvalue,
    )
