"""A new operating point from a few labelled local cases, and what it gains out of fold."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from lesionflow.arrays import Floats, Ints
from lesionflow.evaluation.calibration import OperatingPoint, cross_fit, fit_operating_point
from lesionflow.evaluation.intervals import Estimate, intervals
from lesionflow.evaluation.metrics import Outcomes, metrics

FOLDS = 5
_SHOWN = ("brier", "ece", "sensitivity", "specificity")
_RESAMPLES = 2000


class Gain(BaseModel, frozen=True):
    before: Estimate
    after: Estimate
    """Each case is scored by an operating point fitted without its group."""
    change: Estimate


class Recalibrated(NamedTuple):
    point: OperatingPoint
    gains: dict[str, Gain]


def recalibrate(
    old: OperatingPoint, logits: Floats, labels: Ints, groups: Ints, sensitivity: float
) -> Recalibrated:
    """Every class needs `FOLDS` groups."""
    from sklearn.model_selection import StratifiedGroupKFold

    folds, splitter = np.zeros(len(labels), int), StratifiedGroupKFold(FOLDS)
    for fold, (_, held_out) in enumerate(splitter.split(logits, labels, groups)):
        folds[held_out] = fold
    stated = old.probabilities(logits)
    probabilities, decisions = cross_fit(logits, labels, folds, sensitivity, old)
    before = Outcomes(labels, old.decide(stated), stated, groups)
    after = Outcomes(labels, decisions, probabilities, groups)

    def statistic(weights: Floats) -> dict[str, Floats]:
        sides = {"before": metrics(before, weights), "after": metrics(after, weights)}
        sides["change"] = {name: sides["after"][name] - sides["before"][name] for name in _SHOWN}
        return {f"{side}.{name}": own[name] for side, own in sides.items() for name in _SHOWN}

    found = intervals(statistic, groups, _RESAMPLES, seed=0)
    gains = {
        name: Gain(**{side: found[f"{side}.{name}"] for side in Gain.model_fields})
        for name in _SHOWN
    }
    return Recalibrated(fit_operating_point(logits, labels, sensitivity, old), gains)
