"""Metrics under row weights, so that one implementation serves estimates and resamples.

`weights` has one row per resample and one column per case. An undefined metric is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lesionflow.arrays import Floats, Ints, Mask

METRICS = (
    "auc",
    "accuracy",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "f1",
    "brier",
    "average_precision",
    "ece",
)
BINS = 10


@dataclass(frozen=True)
class Outcomes:
    """Scored cases. With two classes, the second is the positive one."""

    labels: Ints
    predicted: Ints
    probabilities: Floats
    groups: Ints

    def take(self, rows: Mask) -> "Outcomes":
        return Outcomes(
            self.labels[rows], self.predicted[rows], self.probabilities[rows], self.groups[rows]
        )

    def positives(self) -> range:
        """The classes that are scored against the rest and averaged."""
        classes = self.probabilities.shape[1]
        return range(1 if classes == 2 else 0, classes)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
    return ratio


def _reaching(scores: Floats, weights: Floats, among: Mask) -> tuple[Floats, Floats]:
    """Some cases' scores in rising order, and the weight from each position on, ending in 0."""
    order = np.flatnonzero(among)[np.argsort(scores[among])]
    totals = np.zeros((len(order) + 1, len(weights)))
    np.cumsum(weights.T[order[::-1]], axis=0, out=totals[1:])
    return scores[order], totals[::-1]


def _at_least(cuts: Floats, scores: Floats, weights: Floats, among: Mask) -> Floats:
    """The weight of some cases at or above each cut, with one row per cut."""
    ranked, totals = _reaching(scores, weights, among)
    return totals[np.searchsorted(ranked, cuts)]


def auc(positive: Mask, scores: Floats, weights: Floats) -> Floats:
    """The Mann-Whitney statistic, with ties counting half."""
    ranked, totals = _reaching(scores, weights, positive)
    cuts, others = scores[~positive], weights.T[~positive]
    twice = totals[np.searchsorted(ranked, cuts)] + totals[np.searchsorted(ranked, cuts, "right")]
    return _ratio((others * twice).sum(0) / 2, totals[0] * others.sum(0))


def average_precision(positive: Mask, scores: Floats, weights: Floats) -> Floats:
    """The area under the precision-recall curve's steps. Needs both kinds of case."""
    hits = weights.T[positive]
    true, false = (_at_least(scores[positive], scores, weights, s) for s in (positive, ~positive))
    precision = true / np.maximum(true + false, np.finfo(float).tiny)
    return _ratio((hits * precision).sum(0), hits.sum(0) * (weights @ ~positive > 0))


def counts_at(cuts: Floats, positive: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """The numbers of false and of true positives, if each cut were the threshold."""
    once = np.ones((1, len(scores)))
    false, true = (_at_least(cuts, scores, once, side)[:, 0] for side in (~positive, positive))
    return false, true


def roc_curve(positive: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates, from the origin. Needs both kinds of case."""
    false, true = counts_at(np.append(np.inf, np.unique(scores)[::-1]), positive, scores)
    return false / false[-1], true / true[-1]


def brier(positive: Mask, scores: Floats, weights: Floats) -> Floats:
    return _ratio(weights @ (scores - positive) ** 2, weights.sum(1))


def bin_of(scores: Floats) -> Ints:
    """Equal-width bins of probability, each with its upper edge, as in scikit-learn."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], scores)


def ece(positive: Mask, scores: Floats, weights: Floats) -> Floats:
    """Expected calibration error: the mean gap between a bin's probability and its frequency."""
    gaps = weights @ (np.eye(BINS)[bin_of(scores)] * (scores - positive)[:, None])
    return _ratio(np.abs(gaps).sum(1), weights.sum(1))


def dice(found: Mask | None, outline: Mask) -> float:
    """0 where nothing was found."""
    if found is None:
        return 0.0
    return float(2 * (found & outline).sum() / (found.sum() + outline.sum()))


def confusion(outcomes: Outcomes) -> Ints:
    """Counts, with true classes down and predicted classes across."""
    size = outcomes.probabilities.shape[1]
    cells = np.bincount(outcomes.labels * size + outcomes.predicted, minlength=size * size)
    return cells.reshape(size, size)


def diagnostic(truth: Mask, called: Mask, scores: Floats, weights: Floats) -> dict[str, Floats]:
    """The metrics that need only a ranking and a decision."""
    cells = [a & b for a in (truth, ~truth) for b in (called, ~called)]
    tp, fn, fp, tn = np.array(cells, float) @ weights.T
    return {
        "auc": auc(truth, scores, weights),
        "sensitivity": _ratio(tp, tp + fn),
        "specificity": _ratio(tn, tn + fp),
        "ppv": _ratio(tp, tp + fp),
        "npv": _ratio(tn, tn + fn),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
    }


def against_rest(outcomes: Outcomes, which: int, weights: Floats) -> dict[str, Floats]:
    truth, scores = outcomes.labels == which, outcomes.probabilities[:, which]
    return diagnostic(truth, outcomes.predicted == which, scores, weights) | {
        "brier": brier(truth, scores, weights),
        "average_precision": average_precision(truth, scores, weights),
        "ece": ece(truth, scores, weights),
    }


def macro(
    metric: Callable[[Mask, Floats, Floats], Floats], outcomes: Outcomes, weights: Floats
) -> Floats:
    """One metric of the probabilities alone, as `metrics` gives it."""
    each = (
        (outcomes.labels == own, outcomes.probabilities[:, own]) for own in outcomes.positives()
    )
    return np.asarray(np.mean([metric(*own, weights) for own in each], axis=0))


def calibration(outcomes: Outcomes, weights: Floats) -> dict[str, Floats]:
    return {metric.__name__: macro(metric, outcomes, weights) for metric in (brier, ece)}


def metrics(outcomes: Outcomes, weights: Floats, *, by_class: bool = False) -> dict[str, Floats]:
    """Every metric in `METRICS`. More than two classes give macro averages.

    `by_class` adds the figures that are averaged, under names such as `2.auc`.
    """
    each = {which: against_rest(outcomes, which, weights) for which in outcomes.positives()}
    values = {"accuracy": _ratio(weights @ (outcomes.labels == outcomes.predicted), weights.sum(1))}
    for name in each[max(each)]:
        values[name] = np.mean([one[name] for one in each.values()], axis=0)
    own = {f"{which}.{name}": found for which, one in each.items() for name, found in one.items()}
    return {name: values[name] for name in METRICS} | (own if by_class else {})
