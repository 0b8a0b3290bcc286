"""Scoring the same images again under simulated speckle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd

from lesionflow import progress
from lesionflow.arrays import Floats
from lesionflow.digests import digest
from lesionflow.evaluation.intervals import intervals
from lesionflow.evaluation.metrics import Outcomes, metrics
from lesionflow.evaluation.slices import outcomes_of
from lesionflow.explanations.result import Noisy
from lesionflow.explanations.subjects import Subjects
from lesionflow.hardware import in_threads
from lesionflow.inference.predictor import Predictor
from lesionflow.methods.data import Scan
from lesionflow.methods.filters.speckle import Speckle

GRAINS = 224
"""A side. Speckle as fine as a large image's own pixels would be averaged away by resizing."""
_ROWS_AT_ONCE = 16


def speckled(scan: Scan, noise: Speckle) -> Scan:
    if not noise.sigma:
        return scan
    own = noise.model_copy(update={"seed": int(digest(scan.pixels)[:8], 16)})
    gains = own.apply(np.ones(np.minimum(scan.pixels.shape, GRAINS), np.float32))
    spread = cv2.resize(gains, scan.pixels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return replace(scan, pixels=np.rint(scan.pixels * spread).clip(0, 255).astype(np.uint8))


def _outcomes(model: Predictor, subjects: Subjects, rows: pd.DataFrame, noise: Speckle) -> Outcomes:
    parts = [
        rows.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)
    ]
    logits = [
        model.logits(
            [*in_threads(lambda one: model.located(speckled(one, noise)), subjects.scans(own))]
        )
        for own in progress.track(parts, len(parts), f"Speckle, {noise.model} {noise.sigma:g}")
    ]
    point = model.bundle.card.operating_point
    probabilities = point.probabilities(np.concatenate(logits))
    known = outcomes_of(rows, model.classes)
    return replace(known, probabilities=probabilities, predicted=point.decide(probabilities))


def _beside(noisy: Outcomes, clean: Outcomes, weights: Floats) -> dict[str, Floats]:
    found = metrics(noisy, weights)
    change = {} if noisy is clean else {"change": found["auc"] - metrics(clean, weights)["auc"]}
    return {name: found[name] for name in ("auc", "sensitivity", "specificity")} | change


def robustness(
    model: Predictor, subjects: Subjects, title: str, rows: pd.DataFrame, sigmas: Sequence[float]
) -> Iterator[Noisy]:
    """An automatic model also has to find the lesion in the noisy image."""
    clean = _outcomes(model, subjects, rows, Speckle(method="speckle", sigma=0))
    for kind, sigma in [("none", 0.0), *((k, s) for k in ("gaussian", "rayleigh") for s in sigmas)]:
        own = clean
        if sigma:
            noise = Speckle.model_validate({"method": "speckle", "model": kind, "sigma": sigma})
            own = _outcomes(model, subjects, rows, noise)
        found = intervals(partial(_beside, own, clean), own.groups, 2000, 0)
        yield Noisy(title=title, n=len(rows), noise=kind, sigma=sigma, metrics=found)
