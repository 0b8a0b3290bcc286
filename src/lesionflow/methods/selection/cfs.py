"""Correlation-based feature selection (Hall, 1999), with best-first search."""

import heapq
from functools import cache

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints, State
from lesionflow.methods.data import Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.selection._subset import Subset, by_block


def _relevance(standard: Floats, labels: Ints) -> Floats:
    """Each column's correlation ratio with the class. For two classes it is Pearson's |r|."""
    groups = (standard[labels == label] for label in np.unique(labels))
    between = np.sum([len(group) * group.mean(0) ** 2 for group in groups], axis=0)
    ratio: Floats = np.sqrt(between / len(labels))
    return ratio


def best_subset(features: Floats, labels: Ints, patience: int) -> tuple[Ints, float]:
    """The columns with the highest merit found, at least one, and that merit.

    The merit of k columns is sum(r_cf) / sqrt(k + 2 sum(r_ff)), over absolute correlations with
    the class and between pairs. The search keeps adding one column to the best subset that it has
    not yet expanded, until `patience` expansions in a row bring nothing better.
    """
    standard = scaled(fit_scaling(features), features)
    relevance = _relevance(standard, labels)
    # A constant column is correlated with nothing, and could only make the search longer.
    candidates = np.flatnonzero(standard.std(0) > 0.5).tolist() or [0]

    @cache
    def redundancy(column: int) -> Floats:
        row: Floats = np.abs(standard[:, column] @ standard) / len(standard)
        return row

    queue: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    seen: set[tuple[int, ...]] = set()
    best: tuple[int, ...] = ()
    best_merit, stale = -1.0, 0
    while queue and stale < patience:
        _, subset = heapq.heappop(queue)
        members = list(subset)
        overlap = sum(map(redundancy, members), np.zeros(len(relevance)))
        spread = overlap[members].sum() + 2 * overlap + 1
        merits = ((relevance[members].sum() + relevance) / np.sqrt(spread)).tolist()
        stale += 1
        for column in candidates:
            if column in subset or (larger := tuple(sorted((*subset, column)))) in seen:
                continue
            seen.add(larger)
            heapq.heappush(queue, (-merits[column], larger))
            # The margin keeps rounding from choosing between a column and its copy.
            if merits[column] > best_merit + 1e-9:
                best, best_merit, stale = larger, merits[column], 0
    return np.array(best), best_merit


class Cfs(Subset):
    """Keep features that correlate with the class and little with each other.

    The blocks compete in one pool. A block that keeps no feature is dropped.
    """

    patience: int = Field(5, ge=1, description="Expansions without gain that end the search")

    def fit(self, training: Training) -> State:
        kept, _ = best_subset(training.batch.joined(), training.labels, self.patience)
        return by_block(kept, training.batch.blocks)


STEP = Cfs
