"""A slice's curves as points, for the figures, the tables and `dvc plots` alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lesionflow.arrays import Floats
from lesionflow.evaluation.curves import THRESHOLDS, net_benefit, precision_recall
from lesionflow.evaluation.summary import Slice

AXES = {
    "roc": ("1 - specificity", "sensitivity"),
    "precision-recall": ("recall", "precision"),
    "reliability": ("stated probability", "observed frequency"),
    "decision": ("threshold probability", "net benefit"),
}


class Line(NamedTuple):
    kind: str
    """A key of `AXES`."""
    label: str
    variant: str
    """Empty for the model as it is. Otherwise, what it is set beside."""
    x: Floats
    y: Floats


def lines_of(one: Slice, classes: tuple[str, ...]) -> Iterator[Line]:
    for curve in one.curves:
        label, prevalence = curve.label, sum(one.confusion[classes.index(curve.label)]) / one.n
        yield Line("roc", label, "", np.array(curve.false_rate), np.array(curve.true_rate))
        yield Line("precision-recall", label, "", *precision_recall(curve, prevalence))
        for name, bins in curve.reliability.items():
            variant = "" if name == "Platt" else name
            yield Line(
                "reliability", label, variant, np.array(bins.stated), np.array(bins.observed)
            )
        if curve.net_benefit:
            everyone = net_benefit(1 - prevalence, prevalence)
            yield Line("decision", label, "", THRESHOLDS, np.array(curve.net_benefit))
            yield Line("decision", label, "act on all", THRESHOLDS, everyone)
    if one.birads and (read := one.birads.curve):
        yield Line("roc", read.label, "BI-RADS", *np.array([read.false_rate, read.true_rate]))
