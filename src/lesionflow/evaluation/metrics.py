"""Metrics under row weights, so that one implementation serves estimates and resamples.

`weights` has one row per resample and one column per case. An undefined metric is NaN.
"""

from dataclasses import dataclass

import numpy as np

from lesionflow.arrays import Floats, Ints, Mask

METRICS = ("auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1", "brier")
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


def _by_score(positive: Mask, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of positives and of negatives at each distinct score, lowest first."""
    order = np.argsort(scores, kind="stable")
    starts = np.unique(scores[order], return_index=True)[1]
    hits = np.add.reduceat(weights[:, order] * positive[order], starts, axis=1)
    return hits, np.add.reduceat(weights[:, order], starts, axis=1) - hits


def auc(positive: Mask, scores: Floats, weights: Floats) -> Floats:
    """The Mann-Whitney statistic, with ties counting half."""
    hits, others = _by_score(positive, scores, weights)
    wins = (hits * (others.cumsum(1) - others / 2)).sum(1)
    return _ratio(wins, hits.sum(1) * others.sum(1))


def roc_curve(positive: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates, from the origin. Needs both kinds of case."""
    hits, others = _by_score(positive, scores, np.ones((1, len(scores))))
    false, true = (np.append(0, side[0, ::-1].cumsum()) / side.sum() for side in (others, hits))
    return false, true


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


def against_rest(outcomes: Outcomes, which: int, weights: Floats) -> dict[str, Floats]:
    truth, called = outcomes.labels == which, outcomes.predicted == which
    scores = outcomes.probabilities[:, which]
    tp, fn, fp, tn = (weights @ (a & b) for a in (truth, ~truth) for b in (called, ~called))
    return {
        "auc": auc(truth, scores, weights),
        "sensitivity": _ratio(tp, tp + fn),
        "specificity": _ratio(tn, tn + fp),
        "ppv": _ratio(tp, tp + fp),
        "npv": _ratio(tn, tn + fn),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "brier": _ratio(weights @ (scores - truth) ** 2, weights.sum(1)),
    }


def metrics(outcomes: Outcomes, weights: Floats) -> dict[str, Floats]:
    """Every metric in `METRICS`. More than two classes give macro averages."""
    each = [against_rest(outcomes, which, weights) for which in outcomes.positives()]
    values = {name: np.mean([one[name] for one in each], axis=0) for name in each[0]}
    values["accuracy"] = _ratio(weights @ (outcomes.labels == outcomes.predicted), weights.sum(1))
    return values
