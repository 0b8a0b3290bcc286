"""Scoring a study's stored cases with any model, such as an earlier one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from lesionflow import progress
from lesionflow.evaluation.metrics import Outcomes
from lesionflow.evaluation.slices import outcomes_of
from lesionflow.hardware import in_threads
from lesionflow.inference.predictor import Predictor
from lesionflow.methods.data import Scan
from lesionflow.study.packs import Packs
from lesionflow.study.samples import at_site, scan_of

STORED = ["image", "outline", "row_mm", "column_mm"]
_ROWS_AT_ONCE = 16


def scans_of(packs: Packs, cases: pd.DataFrame) -> Iterator[Scan]:
    """Each with the expert's outline, if it has one."""
    return (scan_of(packs, *own) for own in cases[STORED].to_numpy())


def rescored(
    model: Predictor,
    packs: Packs,
    cases: pd.DataFrame,
    label: str,
    spoil: Callable[[Scan], Scan] = replace,
) -> Outcomes:
    """Every case is scored, however unfamiliar. There must be one at least.

    The cases are all from the site that an adapted model was adapted to, or none is.
    """
    starts = range(0, len(cases), _ROWS_AT_ONCE)
    parts = (scans_of(packs, cases.iloc[start : start + _ROWS_AT_ONCE]) for start in starts)
    adapt = model.bundle.card.recipe.train.adapt
    bundle = model.bundle.unadapted() if adapt and not at_site(cases, adapt).all() else model.bundle
    logits = [
        bundle.logits(model.batch(in_threads(lambda scan: model.located(spoil(scan)), scans)))
        for scans in progress.track(parts, len(starts), label)
    ]
    point, classes = model.bundle.card.operating_point, model.classes
    shares = point.probabilities(np.concatenate(logits))
    columns = {f"p_{name}": own for name, own in zip(classes, shares.T, strict=True)}
    predicted = np.array(classes)[point.decide(shares)]
    return outcomes_of(cases.assign(predicted=predicted, **columns), classes)
