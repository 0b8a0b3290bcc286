"""Whether a retrained model may replace the one in use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from lesionflow.errors import counted
from lesionflow.evaluation.comparison.delong import delong, groups_per_class
from lesionflow.evaluation.gate import Gate
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.metrics import Outcomes, against_rest, auc, macro


class Evidence(BaseModel, frozen=True):
    """On the test groups that neither model trained on. Without a champion, the rival guesses."""

    images: int
    groups: dict[str, int]
    auc: float | None = None
    rival_auc: float | None = None
    difference: Estimate = Estimate(value=None)
    sensitivity: float | None = None
    objections: list[str]
    """Why the challenger is not promoted. None means that it is."""


def _objections(difference: Estimate, sensitivity: float, gate: Gate, first: bool) -> Iterator[str]:
    # Where no group tells two models apart, the difference has no spread and is its own bound.
    bound = difference.value if difference.low is None else difference.low
    rival, margin = ("guessing", 0.0) if first else ("the champion", gate.margin)
    if bound is None or bound <= margin:
        worse = difference.high is not None and difference.high < 0
        verdict = f"it is worse than {rival}" if worse else "the evidence is too thin"
        yield (
            f"{verdict}: its AUC differs from {rival} by {difference}, and the lower bound has to "
            f"be above {margin:g}"
        )
    if sensitivity < gate.sensitivity:
        yield f"its sensitivity, {sensitivity:.3f}, is below the floor of {gate.sensitivity:g}"


def weigh(
    challenger: Outcomes, champion: Outcomes | None, classes: tuple[str, ...], gate: Gate
) -> Evidence:
    groups = dict(zip(classes, groups_per_class(challenger).tolist(), strict=True))
    images, fewest = len(challenger.labels), min(groups, key=groups.__getitem__)
    if groups[fewest] < gate.cases:
        thin = (
            f"the evidence is too thin: of the test groups that neither model trained on, "
            f"'{fewest}' has {counted(groups[fewest], 'group')}, and needs {gate.cases}"
        )
        return Evidence(images=images, groups=groups, objections=[thin])
    rival = champion or replace(challenger, probabilities=np.zeros_like(challenger.probabilities))
    difference, once = delong(challenger, rival).estimate, np.ones((1, images))
    sensitivity = against_rest(challenger, len(classes) - 1, once)["sensitivity"][0]
    return Evidence(
        images=images,
        groups=groups,
        auc=macro(auc, challenger, once)[0],
        rival_auc=macro(auc, rival, once)[0],
        difference=difference,
        sensitivity=sensitivity,
        objections=list(_objections(difference, sensitivity, gate, champion is None)),
    )
