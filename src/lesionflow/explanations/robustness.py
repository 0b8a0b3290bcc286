"""Scoring the same images again under simulated speckle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd

from lesionflow.arrays import Floats
from lesionflow.digests import digest
from lesionflow.evaluation.intervals import intervals
from lesionflow.evaluation.metrics import Outcomes, auc, macro, metrics
from lesionflow.explanations.result import Noisy
from lesionflow.explanations.subjects import Subjects
from lesionflow.inference.predictor import Predictor
from lesionflow.inference.rescoring import rescored
from lesionflow.methods.data import Scan
from lesionflow.methods.filters.speckle import Speckle

GRAINS = 224
"""A side. Speckle as fine as a large image's own pixels would be averaged away by resizing."""


def speckled(scan: Scan, noise: Speckle) -> Scan:
    own = noise.model_copy(update={"seed": int(digest(scan.pixels)[:8], 16)})
    gains = own.apply(np.ones(np.minimum(scan.pixels.shape, GRAINS), np.float32))
    spread = cv2.resize(gains, scan.pixels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return replace(scan, pixels=np.rint(scan.pixels * spread).clip(0, 255).astype(np.uint8))


def _beside(noisy: Outcomes, clean: Outcomes, weights: Floats) -> dict[str, Floats]:
    found = metrics(noisy, weights)
    change = {} if noisy is clean else {"change": found["auc"] - macro(auc, clean, weights)}
    return {name: found[name] for name in ("auc", "sensitivity", "specificity")} | change


def robustness(
    model: Predictor, subjects: Subjects, title: str, rows: pd.DataFrame, sigmas: Sequence[float]
) -> Iterator[Noisy]:
    """An automatic model also has to find the lesion in the noisy image."""
    clean = rescored(model, subjects.packs, rows, "Without speckle")
    for kind, sigma in [("none", 0.0), *((k, s) for k in ("gaussian", "rayleigh") for s in sigmas)]:
        own = clean
        if sigma:
            noise = Speckle.model_validate({"method": "speckle", "model": kind, "sigma": sigma})
            own = rescored(
                model, subjects.packs, rows, f"{kind} {sigma:g}", partial(speckled, noise=noise)
            )
        found = intervals(partial(_beside, own, clean), own.groups, 2000, 0)
        yield Noisy(title=title, n=len(rows), noise=kind, sigma=sigma, metrics=found)
