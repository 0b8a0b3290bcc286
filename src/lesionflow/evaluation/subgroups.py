"""The class to detect against the rest: within subgroups, and beside the radiologists."""

import numpy as np
import pandas as pd

from lesionflow.arrays import Floats, Mask
from lesionflow.evaluation.curves import ranking_curve
from lesionflow.evaluation.intervals import Estimate, intervals
from lesionflow.evaluation.metrics import Outcomes, diagnostic
from lesionflow.evaluation.summary import Reading, Subgroup

TRAIT = "trait:"
"""Starts the name of each categorical column whose values make subgroups."""

SUSPICIOUS_FROM = 4
"""The lowest BI-RADS category that calls for a biopsy."""

_FEWEST = 5


def withheld(traits: pd.DataFrame) -> list[str]:
    """The columns whose values were all left out."""
    empty = traits.columns[traits.isna().all()]
    return [column.removeprefix(TRAIT) for column in empty if column.startswith(TRAIT)]


def _positive(outcomes: Outcomes) -> Mask:
    positive: Mask = outcomes.labels == outcomes.positives()[-1]
    return positive


def _scored(
    outcomes: Outcomes, called: Mask, scores: Floats, resamples: int, seed: int
) -> dict[str, Estimate]:
    """A figure that rests on a handful of groups gets no interval, which would be too narrow."""
    positive = _positive(outcomes)
    sick, well = (len(set(outcomes.groups[side])) for side in (positive, ~positive))
    support = {"auc": min(sick, well), "sensitivity": sick, "specificity": well}

    def reported(weights: Floats) -> dict[str, Floats]:
        every = diagnostic(positive, called, scores, weights)
        return {name: every[name] for name in support}

    return {
        name: own if support[name] >= _FEWEST else Estimate(value=own.value)
        for name, own in intervals(reported, outcomes.groups, resamples, seed).items()
    }


def _model(outcomes: Outcomes, resamples: int, seed: int) -> dict[str, Estimate]:
    called = outcomes.predicted == outcomes.positives()[-1]
    return _scored(outcomes, called, outcomes.probabilities[:, -1], resamples, seed)


def score_subgroups(
    rows: pd.DataFrame, outcomes: Outcomes, resamples: int, seed: int
) -> list[Subgroup]:
    """A column that has one value in all these rows divides nothing, and is passed over."""
    found = []
    for column in (own for own in rows.columns if own.startswith(TRAIT)):
        if rows[column].nunique(dropna=False) < 2:
            continue
        names, codes = [*rows[column].cat.categories, "unknown"], rows[column].cat.codes.to_numpy()
        for code in sorted(set(codes), key=lambda own: own % len(names)):  # -1, unknown, is last
            own = outcomes.take(codes == code)
            subgroup = Subgroup(
                column=column.removeprefix(TRAIT),
                value=names[code],
                n=len(own.labels),
                positives=int(_positive(own).sum()),
                metrics=_model(own, resamples, seed),
            )
            found.append(subgroup)
    return found


def score_birads(
    categories: Floats, outcomes: Outcomes, label: str, resamples: int, seed: int
) -> Reading | None:
    """`categories` is NaN where an image has none."""
    graded = ~np.isnan(categories)
    if not graded.any():
        return None
    own, categories = outcomes.take(graded), categories[graded]
    return Reading(
        n=len(categories),
        positives=int(_positive(own).sum()),
        radiologists=_scored(own, categories >= SUSPICIOUS_FROM, categories, resamples, seed),
        model=_model(own, resamples, seed),
        curve=ranking_curve(label, _positive(own), categories),
    )
