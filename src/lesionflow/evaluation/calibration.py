"""From a model's logits to probabilities and a decision."""

import math

import numpy as np
from pydantic import BaseModel

from lesionflow.arrays import Floats, Ints

_SLOPE_DOUBT = 0.5  # as a share of the old slope


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    shares: Floats = odds / odds.sum(1, keepdims=True)
    return shares


class OperatingPoint(BaseModel, frozen=True):
    """Platt scaling, and for two classes the threshold on the last one's probability."""

    slope: float
    offsets: tuple[float, ...]
    threshold: float | None = None

    def probabilities(self, logits: Floats) -> Floats:
        return _softmax(self.slope * logits + self.offsets)

    def decide(self, probabilities: Floats) -> Ints:
        if self.threshold is None:
            return np.asarray(probabilities.argmax(1))
        return (probabilities[:, -1] >= self.threshold).astype(int)


def fit_platt(logits: Floats, labels: Ints, old: OperatingPoint | None = None) -> OperatingPoint:
    """One slope and an offset per class, against Platt's smoothed targets.

    Smoothing keeps the slope finite on separable data. The slope stays positive, so calibration
    never reverses a model's ranking. With an `old` point, the slope has a normal prior around that
    one's, since a few dozen cases fix the offsets far better than they fix the slope.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    classes = logits.shape[1]
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))
    usual, pull = (old.slope, (_SLOPE_DOUBT * old.slope) ** -2) if old else (0, 0)

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(values[0] * logits + values[1:], axis=1)
        error = np.exp(logs) - targets
        moved = values[0] - usual
        slope = (error * logits).sum() + pull * moved
        return pull * moved**2 / 2 - (targets * logs).sum(), np.array([slope, *error.sum(0)])

    bounds = [(1e-3, math.inf), *[(-math.inf, math.inf)] * classes]
    start = np.array([usual or 1.0, *[0.0] * classes])
    slope, *offsets = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return OperatingPoint(slope=slope, offsets=tuple(offsets))


def threshold_for(probabilities: Floats, positive: Ints, sensitivity: float) -> float:
    """The highest cut that reaches the sensitivity, halfway to the next case below it."""
    ranked = np.sort(probabilities[positive == 1])[::-1]
    lowest_caught = ranked[math.ceil(round(sensitivity * len(ranked), 9)) - 1]
    return float(lowest_caught + probabilities[probabilities < lowest_caught].max(initial=0)) / 2


def fit_operating_point(
    logits: Floats, labels: Ints, sensitivity: float, old: OperatingPoint | None = None
) -> OperatingPoint:
    point = fit_platt(logits, labels, old)
    if logits.shape[1] > 2:
        return point
    threshold = threshold_for(point.probabilities(logits)[:, 1], labels, sensitivity)
    return point.model_copy(update={"threshold": threshold})


def cross_fit(
    logits: Floats, labels: Ints, folds: Ints, sensitivity: float, old: OperatingPoint | None = None
) -> tuple[Floats, Ints]:
    """Probabilities and decisions for each fold, from an operating point fitted on the others."""
    probabilities, decisions = np.zeros(logits.shape), np.zeros(len(logits), int)
    for fold in np.unique(folds):
        own = folds == fold
        point = fit_operating_point(logits[~own], labels[~own], sensitivity, old)
        probabilities[own] = point.probabilities(logits[own])
        decisions[own] = point.decide(probabilities[own])
    return probabilities, decisions
