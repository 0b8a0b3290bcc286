"""Ranking three entries or more over folds, as in Demšar (2006), JMLR 7, 1."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from lesionflow.arrays import Floats
from lesionflow.evaluation.comparison.folds import TOO_FEW
from lesionflow.evaluation.comparison.result import ALPHA, Ranking


def friedman(names: Sequence[str], areas: Floats) -> Ranking:
    """`areas` has a row for each entry and a column for each fold."""
    entries, folds = areas.shape
    if folds < 2:
        return Ranking(folds=folds, note=TOO_FEW)
    ranks = stats.rankdata(-areas.round(12), axis=0)
    if not np.ptp(ranks):
        return Ranking(folds=folds, note="every fold is a tie")
    found, unanimous = stats.friedmanchisquare(*ranks), folds * (entries - 1)
    hopeless = stats.chi2.sf(unanimous, entries - 1) >= ALPHA
    studentised = stats.studentized_range.ppf(1 - ALPHA, entries, np.inf)
    return Ranking(
        folds=folds,
        mean_ranks=dict(zip(names, ranks.mean(1), strict=True)),
        statistic=found.statistic,
        p=found.pvalue,
        kendall_w=found.statistic / unanimous,
        critical_difference=studentised * np.sqrt(entries * (entries + 1) / (12 * folds)),
        note="so few folds can never reach significance" if hopeless else "",
    )
