"""The variance of a difference in AUC from its structural components.

DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44, 837; for groups of several images,
Obuchowski (1997), Biometrics 53, 567. With one image a group the second is the first.
"""

import numpy as np
from scipy import stats

from lesionflow.arrays import Floats, Ints
from lesionflow.evaluation.comparison.result import ALPHA, Difference
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.metrics import Outcomes

ROUNDING = 1e-12
"""A spread below this is the arithmetic's, not the data's."""


def _components(outcomes: Outcomes) -> tuple[float, Floats]:
    """The AUC, and each image's share of its error. Both are linear, so classes average."""
    areas, shares = [], np.zeros(len(outcomes.labels))
    for which in outcomes.positives():
        positive, scores = outcomes.labels == which, outcomes.probabilities[:, which]
        ranks = stats.rankdata(scores)
        beaten, lost_to = (
            (ranks[side] - stats.rankdata(scores[side])) / (~side).sum()
            for side in (positive, ~positive)
        )
        areas.append(beaten.mean())
        shares[positive] += (beaten - areas[-1]) / len(beaten)
        shares[~positive] += (1 - lost_to - areas[-1]) / len(lost_to)
    return float(np.mean(areas)), shares / len(areas)


def groups_per_class(outcomes: Outcomes) -> Ints:
    classes = range(outcomes.probabilities.shape[1])
    return np.array([len(np.unique(outcomes.groups[outcomes.labels == own])) for own in classes])


def delong(first: Outcomes, second: Outcomes) -> Difference:
    """More than two classes give the macro average of one against the rest."""
    distinct, member = np.unique(first.groups, return_inverse=True)
    groups, holding = len(distinct), groups_per_class(first)
    method = "DeLong" if groups == len(member) else "clustered DeLong"
    if not holding.all():
        return Difference(method=method, note="a class has no image")
    (area, shares), (other_area, other_shares) = _components(first), _components(second)
    value = round(area - other_area, 12) + 0.0
    bare = Difference(method=method, estimate=Estimate(value=value))
    if holding.min() < 2:
        return bare.model_copy(update={"note": "a class has only one group"})

    sums = np.zeros((len(holding), groups))
    np.add.at(sums, (first.labels, member), shares - other_shares)
    # Obuchowski's S10 and S01 lie on the diagonal, and S11 off it.
    corrections = np.full((len(holding), len(holding)), groups / (groups - 1))
    np.fill_diagonal(corrections, holding / (holding - 1))
    error = float(np.sqrt(max((corrections * (sums @ sums.T)).sum(), 0)))
    if error < ROUNDING:
        note = "the difference does not vary between groups" if value else "both rank images alike"
        return bare.model_copy(update={"note": note})
    low, high = np.clip(stats.norm.interval(1 - ALPHA, value, error), -1, 1)
    return Difference(
        method=method,
        estimate=Estimate(value=value, low=low, high=high),
        statistic=value / error,
        p=2 * stats.norm.sf(abs(value) / error),
    )
