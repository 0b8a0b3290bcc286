"""The paired bootstrap: every entry is scored on the same resamples of whole groups."""

from collections.abc import Sequence

import numpy as np

from lesionflow.arrays import Floats
from lesionflow.evaluation.comparison.delong import ROUNDING, groups_per_class
from lesionflow.evaluation.comparison.result import ALPHA, Difference
from lesionflow.evaluation.intervals import Estimate, resampled
from lesionflow.evaluation.metrics import Outcomes, auc, brier, macro

_METHOD = "paired bootstrap"


class PairedBootstrap:
    """Of AUC and Brier, which need no threshold. The entries share labels and groups."""

    def __init__(self, entries: Sequence[Outcomes], resamples: int, seed: int) -> None:
        def scored(weights: Floats) -> Floats:
            return np.array([[macro(one, own, weights) for one in (auc, brier)] for own in entries])

        member = np.unique(entries[0].groups, return_inverse=True)[1]
        drawn = resampled(member, resamples, np.random.default_rng(seed))
        values = np.concatenate([scored(np.ones((1, len(member)))), *map(scored, drawn)], axis=2)
        self._values = {"auc": values[:, 0], "brier": values[:, 1]}
        self._lone_group = bool((groups_per_class(entries[0]) == 1).any())

    def difference(self, first: int, second: int, metric: str) -> Difference:
        """A percentile interval, and the p-value that inverts it."""
        gaps = (self._values[metric][first] - self._values[metric][second]).round(12) + 0.0
        if np.isnan(gaps[0]):
            return Difference(method=_METHOD, metric=metric, note="a class has no image")
        value, drawn = gaps[0], gaps[1:][~np.isnan(gaps[1:])]
        if self._lone_group or drawn.std() < ROUNDING:
            note = "a class has only one group" if self._lone_group else "no resample differs"
            bare = Estimate(value=value)
            return Difference(method=_METHOD, metric=metric, estimate=bare, note=note)
        low, high = np.quantile(drawn, [ALPHA / 2, 1 - ALPHA / 2])
        # The sample counts as a resample, since a finite number of them cannot show a p of 0.
        beyond = min((drawn <= 0).sum(), (drawn >= 0).sum()) + 1
        return Difference(
            method=_METHOD,
            metric=metric,
            estimate=Estimate(value=value, low=low, high=high),
            p=min(2 * beyond / (len(drawn) + 1), 1),
        )
