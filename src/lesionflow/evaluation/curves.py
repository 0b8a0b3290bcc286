"""The points of ROC, precision-recall, reliability and decision curves."""

from collections.abc import Mapping

import numpy as np

from lesionflow.arrays import Floats, Mask
from lesionflow.evaluation.metrics import bin_of, counts_at, roc_curve
from lesionflow.evaluation.summary import Curve, Reliability

THRESHOLDS = np.arange(1, 100) / 100


def _stored(values: Floats) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


def reliability(positive: Mask, scores: Floats) -> Reliability:
    _, member, counts = np.unique(bin_of(scores), return_inverse=True, return_counts=True)
    stated, observed = (_stored(np.bincount(member, own) / counts) for own in (scores, positive))
    return Reliability(stated=stated, observed=observed, counts=counts.tolist())


def net_benefit(false: Floats | float, true: Floats | float) -> Floats:
    """From the shares of all cases that are false and true positives at each threshold."""
    return true - false * THRESHOLDS / (1 - THRESHOLDS)


def ranking_curve(label: str, positive: Mask, scores: Floats) -> Curve | None:
    """The ROC curve alone. There is none without both kinds of case."""
    if positive.all() or not positive.any():
        return None
    false, true = map(_stored, roc_curve(positive, scores))
    return Curve(label=label, false_rate=false, true_rate=true)


def probability_curve(label: str, positive: Mask, versions: Mapping[str, Floats]) -> Curve | None:
    """Every curve of the first version of the probabilities, and the reliability of them all."""
    scores = next(iter(versions.values()))
    false, true = (count / len(scores) for count in counts_at(THRESHOLDS, positive, scores))
    more = {
        "reliability": {name: reliability(positive, own) for name, own in versions.items()},
        "net_benefit": _stored(net_benefit(false, true)),
    }
    curve = ranking_curve(label, positive, scores)
    return curve.model_copy(update=more) if curve else None


def precision_recall(curve: Curve, prevalence: float) -> tuple[Floats, Floats]:
    """Recall and precision at each point of the ROC curve, with precision 1 at its origin."""
    recall = np.array(curve.true_rate)
    true, false = recall[1:] * prevalence, np.array(curve.false_rate[1:]) * (1 - prevalence)
    return recall, np.append(1, true / (true + false).clip(1e-12))
